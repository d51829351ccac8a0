#include "broker/runtime/read/log_export.h"

#include <algorithm>
#include <memory>

namespace escrow::runtime {
namespace {

constexpr std::uint64_t kBytesPerExport = 4 * kMiB;
constexpr core::Millis kHoldTime = std::chrono::minutes(1);

}  // namespace

core::Refusal LogExport::Read(SessionId session, const v1::ReadLogRequest& request, v1::Reply reply,
                              core::Deadline now) {
  if (request.done()) {
    deleter_.Hold({}, now);
    reply.mutable_read_log();
    core_.Answer(session, std::move(reply));
    return core::kAccepted;
  }
  if (core::Refusal congested = core_.sessions().CheckNotCongested(session)) return congested;
  if (is_reading_) {
    return core::Refuse(v1::Error::RETRY_LATER, "another read of the log is under way");
  }
  const LogPosition start = deleter_.start();
  const LogPosition end = commits_.committed();
  const LogPosition from = request.has_position() ? LogPosition{request.position()} : start;
  if (from < start || from > end) {
    return core::Refuse(v1::Error::INVALID_ARGUMENT, "position ", ToInteger(from),
                        " is outside the log, which now runs from ", ToInteger(start), " to ",
                        ToInteger(end), "; begin the copy again");
  }
  const storage::Segment segment = log_.SegmentAt(from);
  const std::optional<storage::Segment> next = log_.SegmentAfter(from);
  const LogPosition to = std::min({from + kBytesPerExport, end, next ? next->base : end});
  deleter_.Hold(segment.base, now + kHoldTime);

  v1::ReadLogResponse& response = *reply.mutable_read_log();
  response.set_position(ToInteger(from));
  response.set_end(ToInteger(end));
  response.set_log_id(log_.id());
  if (from == segment.base) response.set_segment_header(segment.EncodeHeader());

  is_reading_ = true;
  auto data = std::make_shared<absl::StatusOr<std::string>>();
  executor_.Submit({.lane = Lane::kColdRead,
                    .bytes = to - from,
                    .work = [=, this] { *data = log_.ReadRaw(from, to); },
                    .then =
                        [=, this, reply = std::move(reply)]() mutable {
                          is_reading_ = false;
                          if (!data->ok()) {
                            return core_.Answer(session, reply,
                                                core::RefuseUnreadable(data->status()));
                          }
                          reply.mutable_read_log()->set_data(std::move(**data));
                          core_.Answer(session, std::move(reply));
                        }});
  return core::kAccepted;
}

}  // namespace escrow::runtime
