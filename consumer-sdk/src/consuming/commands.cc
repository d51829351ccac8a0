#include "consumer-sdk/src/consuming/commands.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/request_limits.h"
#include "common/status_macros.h"
#include "common/utf8.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/wire.h"

namespace escrow::sdk {
namespace {

using google::protobuf::RepeatedPtrField;

std::uint32_t Millis(std::chrono::milliseconds duration) {
  return static_cast<std::uint32_t>(duration.count());
}

template <typename Wire>
Wire WithReceipts(std::span<const Receipt> receipts) {
  Wire wire;
  for (const Receipt& receipt : receipts) wire.add_receipts(receipt.token);
  return wire;
}

std::optional<Placement> OriginOf(const v1::Delivery& delivery) {
  if (!delivery.has_dead_letter_of()) return std::nullopt;
  return Placement{delivery.dead_letter_of().topic(), delivery.dead_letter_of().offset()};
}

std::optional<std::chrono::system_clock::time_point> ExpiryOf(const v1::Delivery& delivery) {
  if (delivery.expires_at_ms() == 0) return std::nullopt;
  return TimeFromWire(delivery.expires_at_ms());
}

std::vector<Delivery> TakeDeliveries(RepeatedPtrField<v1::Delivery>& wire) {
  std::vector<Delivery> deliveries;
  deliveries.reserve(wire.size());
  for (v1::Delivery& delivery : wire) {
    deliveries.emplace_back(Delivery::Fields{.message = TakeFromWire(*delivery.mutable_stored()),
                                             .offset = delivery.offset(),
                                             .released_at = TimeFromWire(delivery.released_at_ms()),
                                             .attempt = delivery.attempt(),
                                             .receipt = {std::move(*delivery.mutable_receipt())},
                                             .dead_letter_of = OriginOf(delivery),
                                             .delivery_count = delivery.delivery_count(),
                                             .expires_at = ExpiryOf(delivery)});
  }
  return deliveries;
}

std::vector<DamagedMessage> DamagedFromWire(const RepeatedPtrField<v1::DamagedMessage>& wire) {
  std::vector<DamagedMessage> damaged;
  for (const v1::DamagedMessage& message : wire) {
    damaged.push_back(
        {.offset = message.offset(), .detail = message.detail(), .receipt = {message.receipt()}});
  }
  return damaged;
}

void SetFilter(const Filter& filter, auto& request) {
  if (filter.kind == Filter::Kind::kSql) {
    request.mutable_filter()->set_sql(filter.expression);
  } else if (filter.kind == Filter::Kind::kJms) {
    request.mutable_filter()->set_jms(filter.expression);
  } else if (!filter.expression.empty()) {
    request.mutable_filter()->set_tags(filter.expression);
  }
}

}  // namespace

v1::Start StartToWire(const Start& start) {
  v1::Start wire;
  switch (start.kind) {
    case Start::Kind::kOldest:
      break;
    case Start::Kind::kOffset:
      wire.set_offset(start.offset);
      break;
    case Start::Kind::kTime:
      wire.set_released_at_ms(
          std::chrono::floor<std::chrono::milliseconds>(start.time.time_since_epoch()).count());
      break;
    case Start::Kind::kEnd:
      wire.set_end(true);
      break;
  }
  return wire;
}

absl::Status ValidatePageSize(std::uint32_t max_messages, std::uint32_t max_bytes) {
  ESCROW_RETURN_IF_ERROR(ValidateCount("max_messages", max_messages, 1, kMaxPullMessages));
  return ValidateCount("max_bytes", max_bytes, 1, kMaxPullBytes);
}

absl::Status ValidateLease(std::chrono::milliseconds lease, std::chrono::milliseconds least) {
  return ValidateDuration("the lease", lease, least, kMaxLease);
}

absl::Status ValidatePull(const std::string& group, const std::string& topic,
                          const PullOptions& options) {
  ESCROW_RETURN_IF_ERROR(ValidateName("consumer group", group));
  ESCROW_RETURN_IF_ERROR(ValidateName("topic", topic));
  ESCROW_RETURN_IF_ERROR(ValidatePageSize(options.max_messages, options.max_bytes));
  ESCROW_RETURN_IF_ERROR(ValidateDuration("the wait", options.wait, {}, kMaxPullWait));
  ESCROW_RETURN_IF_ERROR(ValidateLease(options.lease));
  return ValidateFilter(options.filter);
}

absl::Status ValidateFilter(const Filter& filter) {
  return ValidateText("the filter", filter.expression, kMaxFilterBytes);
}

Request PullCommand(const std::string& group, const std::string& topic, const PullOptions& options,
                    const std::string& owner) {
  v1::PullRequest pull;
  pull.set_group(group);
  pull.set_topic(topic);
  pull.set_max_messages(options.max_messages);
  pull.set_max_bytes(options.max_bytes);
  pull.set_wait_ms(Millis(options.wait));
  pull.set_lease_ms(Millis(options.lease));
  pull.set_owner(owner);
  pull.set_return_on_disconnect(options.return_on_disconnect);
  *pull.mutable_start() = StartToWire(options.start);
  SetFilter(options.filter, pull);
  pull.set_leave_unmatched(options.filter.leave_unmatched);
  Request request(v1::Command::kPull, pull);
  request.wait = options.wait;
  return request;
}

Request ReadCommand(const std::string& topic, const ReadOptions& options) {
  v1::ReadRequest read;
  read.set_topic(topic);
  *read.mutable_start() = StartToWire(options.start);
  read.set_max_messages(options.max_messages);
  read.set_max_bytes(options.max_bytes);
  SetFilter(options.filter, read);
  return {v1::Command::kRead, read};
}

Request AckCommand(std::span<const Receipt> receipts) {
  return {v1::Command::kAck, WithReceipts<v1::AckRequest>(receipts)};
}

Request NackCommand(std::span<const Receipt> receipts,
                    std::optional<std::chrono::milliseconds> delay, const std::string& reason) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  if (delay) nack.set_delay_ms(Millis(*delay));
  if (!reason.empty()) nack.set_reason(TruncateUtf8(reason, request_limits::kNackReason));
  return {v1::Command::kNack, nack};
}

Request GiveBackCommand(std::span<const Receipt> receipts) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  nack.set_untried(true);
  return {v1::Command::kNack, nack};
}

Request RejectCommand(std::span<const Receipt> receipts, const std::string& reason) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  nack.set_dead_letter(true);
  if (!reason.empty()) nack.set_reason(TruncateUtf8(reason, request_limits::kNackReason));
  return {v1::Command::kNack, nack};
}

Request ExtendCommand(std::span<const Receipt> receipts, std::chrono::milliseconds lease,
                      bool return_on_disconnect) {
  auto extend = WithReceipts<v1::ExtendRequest>(receipts);
  extend.set_lease_ms(Millis(lease));
  extend.set_return_on_disconnect(return_on_disconnect);
  return {v1::Command::kExtend, extend};
}

Pulled TakePulled(v1::Reply& reply) {
  v1::PullResponse& pull = *reply.mutable_pull();
  return {.deliveries = TakeDeliveries(*pull.mutable_deliveries()),
          .damaged = DamagedFromWire(pull.damaged())};
}

Page TakePage(v1::Reply& reply) {
  v1::ReadResponse& read = *reply.mutable_read();
  return {.deliveries = TakeDeliveries(*read.mutable_deliveries()),
          .damaged = DamagedFromWire(read.damaged()),
          .next_offset = read.next_offset(),
          .end_offset = read.end_offset()};
}

absl::Status ReceiptsStatus(const v1::Reply& reply) {
  const v1::ReceiptsResponse& response =
      reply.has_ack() ? reply.ack() : (reply.has_nack() ? reply.nack() : reply.extend());
  if (response.refusals().empty()) return absl::OkStatus();
  v1::Error first = response.refusals(0).error();
  absl::StrAppend(first.mutable_message(), " (", response.refusals_size(),
                  " receipt(s) refused, the first at index ", response.refusals(0).index(), ")");
  return Failure(first);
}

}  // namespace escrow::sdk
