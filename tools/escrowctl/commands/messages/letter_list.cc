#include "tools/escrowctl/commands/messages/letter_list.h"

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/commands/list_flags.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

LetterList::LetterList(const ListFile& file) : has_keys_(std::holds_alternative<KeyFile>(file)) {
  if (const auto* list = std::get_if<KeyFile>(&file)) {
    for (std::size_t i = 0; i < list->keys.size(); ++i) {
      names_[list->keys[i]] = i < list->maybe_headings ? Name::kMaybeHeading : Name::kMissing;
    }
  } else {
    for (const std::string& id : std::get<IdFile>(file).message_ids) names_[id] = Name::kMissing;
  }
}

bool LetterList::Take(const v1::StoredMessage& letter) {
  if (!has_keys_) return Take(MessageId(letter.transaction_id(), letter.part()));
  bool is_named = Take(letter.message().origin().message_id());
  for (const std::string& key : letter.message().keys()) is_named = Take(key) || is_named;
  return is_named;
}

bool LetterList::Take(const std::string& name) {
  const auto named = names_.find(name);
  if (named == names_.end()) return false;
  if (named->second == Name::kMaybeHeading) matched_heading_ = name;
  named->second = Name::kFound;
  return true;
}

absl::Status LetterList::ReportMissing() const {
  constexpr std::size_t kNamesShown = 20;
  std::size_t missing = 0;
  for (const auto& [name, state] : names_) {
    if (state == Name::kMaybeHeading) NoteHeading(name);
    if (state == Name::kMissing && ++missing <= kNamesShown) {
      PrintNotice("No dead letter matches '" + Shortened(name, 200) + "'.");
    }
  }
  if (missing == 0) return absl::OkStatus();
  return Refused("no dead letter matches ", Counted(missing, has_keys_ ? "key" : "id"),
                 " of the list.");
}

}  // namespace escrow::ctl
