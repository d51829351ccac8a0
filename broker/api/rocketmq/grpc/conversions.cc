#include "broker/api/rocketmq/grpc/conversions.h"

#include <algorithm>

#include "absl/strings/strip.h"

namespace escrow::api::rocketmq {
namespace {

constexpr absl::string_view kPushMark = "push:";
constexpr std::int64_t kMostSeconds = std::int64_t{1} << 37;
constexpr std::int32_t kNanosPerMilli = 1'000'000;

std::int64_t MillisOf(const auto& time) {
  return std::clamp(time.seconds(), -kMostSeconds, kMostSeconds) * 1000 +
         time.nanos() / kNanosPerMilli;
}

template <typename Time>
Time FromMillis(std::int64_t ms) {
  ms = std::clamp<std::int64_t>(ms, 0, kMostSeconds * 1000);
  Time time;
  time.set_seconds(ms / 1000);
  time.set_nanos(static_cast<std::int32_t>(ms % 1000) * kNanosPerMilli);
  return time;
}

rmq::Code CodeOf(v1::Error::Code code, rmq::Code if_invalid) {
  switch (code) {
    case v1::Error::INVALID_ARGUMENT:
    case v1::Error::TRANSACTION_NOT_FOUND:
    case v1::Error::STALE_ID:
    case v1::Error::CONFLICT:
    case v1::Error::TOO_LATE:
      return if_invalid;
    case v1::Error::TOO_LARGE:
      return rmq::PAYLOAD_TOO_LARGE;
    case v1::Error::TOPIC_NOT_FOUND:
      return rmq::TOPIC_NOT_FOUND;
    case v1::Error::GROUP_NOT_FOUND:
      return rmq::CONSUMER_GROUP_NOT_FOUND;
    case v1::Error::LEASE_LOST:
      return rmq::INVALID_RECEIPT_HANDLE;
    case v1::Error::INVALID_FILTER:
      return rmq::ILLEGAL_FILTER_EXPRESSION;
    case v1::Error::LIMIT_REACHED:
    case v1::Error::RETRY_LATER:
      return rmq::TOO_MANY_REQUESTS;
    case v1::Error::UNAUTHENTICATED:
      return kUnauthorized;
    case v1::Error::PERMISSION_DENIED:
    case v1::Error::STORAGE_FULL:
      return rmq::FORBIDDEN;
    default:
      return rmq::INTERNAL_SERVER_ERROR;
  }
}

}  // namespace

rmq::Status Translate(const v1::Error& error, rmq::Code if_invalid) {
  return StatusOf(CodeOf(error.code(), if_invalid), error.message());
}

Refusal RefuseAs(rmq::Code code, const core::Refusal& refusal) {
  return refusal ? Refusal(StatusOf(code, refusal->message())) : kAccepted;
}

std::int64_t ToUnixMillis(const google::protobuf::Timestamp& time) { return MillisOf(time); }

core::Millis ToMillis(const google::protobuf::Duration& duration) {
  return core::Millis(MillisOf(duration));
}

google::protobuf::Timestamp ToTimestamp(std::int64_t unix_ms) {
  return FromMillis<google::protobuf::Timestamp>(unix_ms);
}

google::protobuf::Duration ToDuration(core::Millis duration) {
  return FromMillis<google::protobuf::Duration>(duration.count());
}

ReceiptHandle ReceiptHandle::Parse(absl::string_view text) {
  const bool is_marked = absl::ConsumePrefix(&text, kPushMark);
  return {.receipt = std::string(text), .of_push_consumer = is_marked};
}

std::string ReceiptHandle::ToString() const {
  return absl::StrCat(of_push_consumer ? kPushMark : "", receipt);
}

}  // namespace escrow::api::rocketmq
