#include "tools/escrowctl/events/event_file.h"

#include <algorithm>
#include <string_view>

#include "common/request_checks.h"
#include "common/status_macros.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/events/cloud_event.h"
#include "tools/escrowctl/events/json_text.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kMostEvents = 1'000'000;

class EventFileParser {
 public:
  EventFileParser(std::string_view text, const v1::Message& defaults)
      : rest_(text), uncounted_(text), defaults_(defaults) {}

  absl::StatusOr<EventFile> Parse() && {
    while (SkipBetweenEvents()) ESCROW_RETURN_IF_ERROR(Take('[') ? TakeArray() : TakeEvent());
    return std::move(file_);
  }

 private:
  // False at the end. Files that were joined have a byte order mark where each begins.
  bool SkipBetweenEvents() {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    for (SkipJsonSpace(rest_); rest_.starts_with(kByteOrderMark); SkipJsonSpace(rest_)) {
      rest_.remove_prefix(kByteOrderMark.size());
    }
    return !rest_.empty();
  }

  bool Take(char token) {
    SkipJsonSpace(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::uint64_t Line() {
    line_ += std::ranges::count(uncounted_.substr(0, uncounted_.size() - rest_.size()), '\n');
    uncounted_ = rest_;
    return line_;
  }

  absl::Status TakeArray() {
    if (Take(']')) return absl::OkStatus();
    do {
      ESCROW_RETURN_IF_ERROR(TakeEvent());
    } while (Take(','));
    if (Take(']')) return absl::OkStatus();
    return Refused("line ", Line(), ": the array of events lacks a ',' or its ']'");
  }

  absl::Status TakeEvent() {
    SkipJsonSpace(rest_);
    const std::uint64_t line = Line();
    if (file_.messages.size() == kMostEvents) {
      return Refused("line ", line, ": a file may have ", kMostEvents, " events; split it");
    }
    v1::Message message = defaults_;
    const auto object = TakeJsonValue(rest_, kDeepestData + 1);
    absl::Status status = object.ok() ? ReadCloudEvent(*object, message) : object.status();
    if (status.ok())
      status = AsRefusal(request_limits::CheckMessage(request_limits::SizeOf(message)));
    if (status.ok()) {
      file_.messages.push_back(std::move(message));
      file_.lines.push_back(line);
      return status;
    }
    std::string place = absl::StrCat("line ", line);
    if (!file_.lines.empty() && file_.lines.back() == line) {
      absl::StrAppend(&place, ", event ", std::ranges::count(file_.lines, line) + 1);
    }
    if (!object.ok() && Line() > line) absl::StrAppend(&place, " to line ", Line());
    return Prefixed(status, place);
  }

  std::string_view rest_;
  // `line_` is the line on which this begins.
  std::string_view uncounted_;
  std::uint64_t line_ = 1;
  const v1::Message& defaults_;
  EventFile file_;
};

}  // namespace

absl::StatusOr<EventFile> ParseEventFile(std::string_view text, const v1::Message& defaults) {
  return EventFileParser(text, defaults).Parse();
}

}  // namespace escrow::ctl
