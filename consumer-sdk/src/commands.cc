#include "consumer-sdk/src/commands.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/wire.h"

namespace escrow::sdk {
namespace {

using google::protobuf::RepeatedPtrField;

std::uint32_t Millis(std::chrono::milliseconds duration) {
  return static_cast<std::uint32_t>(duration.count());
}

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

std::vector<Delivery> TakeDeliveries(RepeatedPtrField<v1::Delivery>& wire) {
  std::vector<Delivery> deliveries;
  deliveries.reserve(wire.size());
  for (v1::Delivery& delivery : wire) {
    deliveries.emplace_back(Delivery::Fields{.message = TakeFromWire(*delivery.mutable_stored()),
                                             .offset = delivery.offset(),
                                             .released_at = TimeFromWire(delivery.released_at_ms()),
                                             .attempt = delivery.attempt(),
                                             .receipt = {std::move(*delivery.mutable_receipt())},
                                             .dead_letter_of = OriginOf(delivery)});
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

}  // namespace

absl::Status ValidatePageSize(std::uint32_t max_messages, std::uint32_t max_bytes) {
  ESCROW_RETURN_IF_ERROR(ValidateCount("max_messages", max_messages, 1, kMaxPullMessages));
  return ValidateCount("max_bytes", max_bytes, 1, kMaxPullBytes);
}

absl::Status ValidateLease(std::chrono::milliseconds lease, std::chrono::milliseconds least) {
  return ValidateDuration("the lease", lease, least, kMaxLease);
}

absl::Status ValidatePull(const std::string& group, const std::string& topic,
                          const PullOptions& options) {
  ESCROW_RETURN_IF_ERROR(ValidateName("the consumer group", group));
  ESCROW_RETURN_IF_ERROR(ValidateName("the topic", topic));
  ESCROW_RETURN_IF_ERROR(ValidatePageSize(options.max_messages, options.max_bytes));
  ESCROW_RETURN_IF_ERROR(ValidateDuration("the wait", options.wait, {}, kMaxPullWait));
  ESCROW_RETURN_IF_ERROR(ValidateLease(options.lease));
  return ValidateText("the filter", options.filter.expression, kMaxFilterBytes);
}

Request PullCommand(const std::string& group, const std::string& topic,
                    const PullOptions& options) {
  v1::PullRequest pull;
  pull.set_group(group);
  pull.set_topic(topic);
  pull.set_max_messages(options.max_messages);
  pull.set_max_bytes(options.max_bytes);
  pull.set_wait_ms(Millis(options.wait));
  pull.set_lease_ms(Millis(options.lease));
  *pull.mutable_start() = StartToWire(options.start);
  if (options.filter.kind == Filter::Kind::kSql) {
    pull.mutable_filter()->set_sql(options.filter.expression);
  } else if (!options.filter.expression.empty()) {
    pull.mutable_filter()->set_tags(options.filter.expression);
  }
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
  return {v1::Command::kRead, read};
}

Request AckCommand(std::span<const Receipt> receipts) {
  return {v1::Command::kAck, WithReceipts<v1::AckRequest>(receipts)};
}

Request NackCommand(std::span<const Receipt> receipts,
                    std::optional<std::chrono::milliseconds> delay) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  if (delay) nack.set_delay_ms(Millis(*delay));
  return {v1::Command::kNack, nack};
}

Request GiveBackCommand(std::span<const Receipt> receipts) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  nack.set_untried(true);
  return {v1::Command::kNack, nack};
}

Request RejectCommand(std::span<const Receipt> receipts) {
  auto nack = WithReceipts<v1::NackRequest>(receipts);
  nack.set_dead_letter(true);
  return {v1::Command::kNack, nack};
}

Request ExtendCommand(std::span<const Receipt> receipts, std::chrono::milliseconds lease) {
  auto extend = WithReceipts<v1::ExtendRequest>(receipts);
  extend.set_lease_ms(Millis(lease));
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
