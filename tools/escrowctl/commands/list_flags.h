// The flags by which a command is given a list of ids or keys in a file.
#pragma once

#include <optional>
#include <string>

#include "tools/escrowctl/cli/command.h"
#include "tools/escrowctl/lists/id_file.h"

namespace escrow::ctl {

struct ListFlags {
  // Gives --file.
  Flag AddTo(Command& verb);
  // Says on standard error what it made of the file.
  absl::StatusOr<ListFile> Read() const;
  // Fails if the list would take the place of the answer to a question.
  absl::Status CheckCanAsk() const;
  // For a line that may be a heading, and that a message has as its key. Only --keys makes it one.
  absl::Status CheckMatchedHeading(const std::string& text) const;

  std::optional<std::string> file;
  std::string column;
  bool has_keys = false;
};

// For one of a file's `maybe_headings` that has matched nothing.
void NoteHeading(const std::string& text);

}  // namespace escrow::ctl
