#include "tools/escrowctl/commands/list_flags.h"

#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/input.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {
namespace {

std::string DescribeList(const IdFile& list, const std::string& input) {
  const std::string under =
      list.header.empty() ? "" : " under '" + Shortened(list.header, 40) + "'";
  return absl::StrCat("Read ", Counted(list.ids.size(), "id"), under, " from ", input,
                      ", passing over ", Counted(list.heading_rows, "heading"), " and ",
                      Counted(list.duplicates, "duplicate"), ".");
}

std::string DescribeList(const KeyFile& list, const std::string& input) {
  return absl::StrCat("Read ", Counted(list.keys.size() - list.maybe_headings, "business key"),
                      " from ", input, ", passing over ", Counted(list.duplicates, "duplicate"),
                      ".");
}

}  // namespace

Flag ListFlags::AddTo(Command& verb) {
  const Flag by_file =
      verb.Bytes("-f,--file", file, "Those in a list, a CSV file or JSON; - is standard input")
          .Named("PATH");
  verb.Text("--column", column, "The file's column, or the JSON field, that has the ids or keys")
      .Named("HEADER or N")
      .Needs(by_file);
  verb.Switch("--keys", has_keys,
              "Take the file's business keys, although it has ids or seems to have headings")
      .Needs(by_file);
  return by_file;
}

absl::StatusOr<ListFile> ListFlags::Read() const {
  const std::string path = file.value_or("-");
  ESCROW_ASSIGN_OR_RETURN(const std::string bytes,
                          ReadInput(path, 256 * kMiB, "for a list. Split it."));
  absl::StatusOr<ListFile> list = ParseListFile(bytes, column, has_keys);
  if (!list.ok()) return Prefixed(list.status(), NameOfInput(path));
  PrintNotice(
      std::visit([&](const auto& read) { return DescribeList(read, NameOfInput(path)); }, *list));
  return list;
}

absl::Status ListFlags::CheckCanAsk() const {
  if (file != "-") return absl::OkStatus();
  return BadUsage("with the list on standard input, no answer can be read. Add --yes.");
}

absl::Status ListFlags::CheckMatchedHeading(const std::string& text) const {
  if (has_keys) return absl::OkStatus();
  return Refused("'", Shortened(text, 60),
                 "' looks like a heading, but a message has that key. If it is a heading, "
                 "give it to --column or remove it. If it is a key, add --keys.");
}

void NoteHeading(const std::string& text) {
  PrintNotice("Passing over '" + Shortened(text, 60) + "' as a heading: nothing has that key.");
}

}  // namespace escrow::ctl
