#include "tools/escrowctl/commands/messages/send_lines.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/request_checks.h"
#include "common/units.h"
#include "common/utf8.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/messages/send_events.h"
#include "tools/escrowctl/lists/csv_rows.h"

namespace escrow::ctl {
namespace {

absl::Status CheckLine(std::string_view line) {
  if (line.size() > request_limits::kBody) {
    return Refused("it is over the limit of ", FormatByteSize(request_limits::kBody),
                   " for a body.");
  }
  if (line.find('\0') == std::string_view::npos && IsUtf8(line)) return absl::OkStatus();
  return Refused("it is not UTF-8 text. Save UTF-16 and other encodings as UTF-8.");
}

// `number` is that of the line before `text`, and is moved on.
absl::Status ForEachLine(std::string_view text, std::uint64_t& number,
                         absl::FunctionRef<absl::Status(std::string_view)> visit) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
    ++number;
    if (line.starts_with(kUtf8Bom)) line.remove_prefix(kUtf8Bom.size());
    if (const absl::Status checked = CheckLine(line); !checked.ok()) {
      return Prefixed(checked, "line ", number);
    }
    if (line.find_first_not_of(" \t") != std::string_view::npos)
      ESCROW_RETURN_IF_ERROR(visit(line));
  }
  return absl::OkStatus();
}

absl::Status CheckLines(std::string_view text) {
  std::uint64_t number = 0;
  const absl::Status checked =
      ForEachLine(text, number, [](std::string_view) { return absl::OkStatus(); });
  return checked.ok() ? checked : Prefixed(checked, "nothing was sent");
}

class LineSender {
 public:
  LineSender(Context& context, const MessageModel& model) : context_(context), model_(model) {}

  // Takes whole lines. Those before a bad one are sent.
  absl::Status Send(std::string_view text) {
    ESCROW_ASSIGN_OR_RETURN(const v1::Message model, model_());
    absl::Status status = ForEachLine(text, number_, [&](auto line) { return Add(line, model); });
    ESCROW_RETURN_IF_ERROR(Flush());
    return status;
  }

  absl::Status Finish(const absl::Status& status) const {
    if (!status.ok()) return Prefixed(status, "stopped after ", Counted(sent_, "message"));
    ESCROW_ASSIGN_OR_RETURN(const v1::Message model, model_());
    return context_.output.Print(
        {{"topic", model.topic()}, {"sent", sent_}},
        Report().Line("Sent " + Counted(sent_, "message") + " to " + model.topic() + "."));
  }

 private:
  absl::Status Add(std::string_view line, v1::Message message) {
    message.set_body(std::string(line));
    const std::size_t bytes = message.ByteSizeLong();
    if (!request_limits::CheckBatch(batch_.messages_size() + 1, batch_bytes_ + bytes).ok()) {
      ESCROW_RETURN_IF_ERROR(Flush());
    }
    if (batch_.messages().empty()) first_line_ = number_;
    last_line_ = number_;
    batch_bytes_ += bytes;
    *batch_.add_messages() = std::move(message);
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (batch_.messages().empty()) return absl::OkStatus();
    const v1::SendRequest batch = std::exchange(batch_, {});
    batch_bytes_ = 0;
    const auto sent = SendWithRetries(
        context_.client, batch,
        "Those lines are all sent, or none. Look with 'escrowctl topic read' before you go on.");
    if (!sent.ok()) return Prefixed(sent.status(), "lines ", first_line_, " to ", last_line_);
    sent_ += batch.messages_size();
    return absl::OkStatus();
  }

  Context& context_;
  const MessageModel& model_;
  std::uint64_t number_ = 0;
  std::uint64_t sent_ = 0;
  v1::SendRequest batch_;
  std::size_t batch_bytes_ = 0;
  std::uint64_t first_line_ = 0;
  std::uint64_t last_line_ = 0;
};

absl::Status SendAsTheyArrive(LineSender& sender) {
  constexpr std::size_t kLongestLine = kUtf8Bom.size() + request_limits::kBody + 1;
  std::string piece(64 * kKiB, '\0');
  for (std::string unsent;;) {
    const ssize_t size = ::read(STDIN_FILENO, piece.data(), piece.size());
    if (size == 0) return sender.Send(unsent);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0)
      return BadUsage("cannot read standard input: ", std::generic_category().message(errno));
    unsent.append(piece, 0, size);
    // A carriage return at the very end may yet be followed by its line feed.
    const std::size_t searched = unsent.size() - (unsent.back() == '\r' ? 1 : 0);
    const std::size_t whole = std::string_view(unsent).substr(0, searched).find_last_of("\r\n") + 1;
    // An endless line is refused like any that is too long.
    const std::size_t taken = unsent.size() - whole > kLongestLine ? unsent.size() : whole;
    ESCROW_RETURN_IF_ERROR(sender.Send(std::string_view(unsent).substr(0, taken)));
    unsent.erase(0, taken);
  }
}

}  // namespace

absl::StatusOr<std::vector<v1::Message>> ParseLines(std::string_view text,
                                                    const v1::Message& model) {
  ESCROW_RETURN_IF_ERROR(CheckLines(text));
  std::vector<v1::Message> messages;
  const auto add = [&](std::string_view line) {
    messages.emplace_back(model).set_body(std::string(line));
    if (messages.size() <= request_limits::kMessagesPerRequest) return absl::OkStatus();
    return Refused("a transaction takes at most ", request_limits::kMessagesPerRequest,
                   " lines. Split the input, or leave --half out.");
  };
  std::uint64_t number = 0;
  ESCROW_RETURN_IF_ERROR(ForEachLine(text, number, add));
  if (messages.empty()) return Refused("the input has no line to send.");
  return messages;
}

absl::Status SendLines(Context& context, std::string_view text, const MessageModel& model) {
  ESCROW_RETURN_IF_ERROR(CheckLines(text));
  LineSender sender(context, model);
  return sender.Finish(sender.Send(text));
}

bool InputIsStream() {
  struct stat input = {};
  return ::fstat(STDIN_FILENO, &input) == 0 && !S_ISREG(input.st_mode);
}

absl::Status StreamLines(Context& context, const MessageModel& model) {
  LineSender sender(context, model);
  return sender.Finish(SendAsTheyArrive(sender));
}

}  // namespace escrow::ctl
