// One message for each line of text. Blank lines, line ends and byte order marks are left out.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {

// Gives all of a message but its body. A delay counts from the call.
using MessageModel = std::function<absl::StatusOr<v1::Message>()>;

// For a half: fails if they do not fit in one.
absl::StatusOr<std::vector<v1::Message>> ParseLines(std::string_view text,
                                                    const v1::Message& model);

// Checks all the lines, and then sends them in order. A failure says how many were sent.
absl::Status SendLines(Context& context, std::string_view text, const MessageModel& model);

// Whether standard input is a pipe, a terminal or another input that may never end.
bool InputIsStream();
// Sends the lines of standard input as they arrive.
absl::Status StreamLines(Context& context, const MessageModel& model);

}  // namespace escrow::ctl
