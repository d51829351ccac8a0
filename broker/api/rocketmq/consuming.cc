// What a consumer does with a message that it has received.
#include <algorithm>

#include "broker/api/rocketmq/exchange.h"
#include "broker/core/config.h"
#include "broker/core/validation.h"

namespace escrow::api::rocketmq {
namespace {

// The client is done with the message, so its lease is renewed no more.
Handle Relinquish(Visit& visit, const std::string& text) {
  Handle handle = Handle::Parse(text);
  visit.client.held.erase(handle.receipt);
  return handle;
}

class AckMessage final : public ExchangeOf<rmq::AckMessageRequest, rmq::AckMessageResponse> {
  Refusal Begin(Visit& visit) override {
    ESCROW_RETURN_IF_REFUSED(
        RefuseAs(rmq::BAD_REQUEST, core::ValidateCount("the number of entries", in().entries_size(),
                                                       core::limits::kPullMessages)));
    v1::AckRequest& ack = *visit.command.mutable_ack();
    for (const rmq::AckMessageRequest::Entry& entry : in().entries()) {
      ack.add_receipts(Relinquish(visit, entry.receipt_handle()).receipt);
    }
    return kAccepted;
  }

  Refusal Complete(const v1::Reply& reply) override {
    if (reply.has_error()) return Translate(reply.error());
    AddEntries(StatusOf(rmq::OK));
    const auto& refusals = reply.ack().refusals();
    for (const v1::ReceiptsResponse::Refusal& refusal : refusals) {
      *out().mutable_entries(static_cast<int>(refusal.index()))->mutable_status() =
          Translate(refusal.error(), rmq::INVALID_RECEIPT_HANDLE);
    }
    if (refusals.empty()) return kAccepted;
    if (refusals.size() == out().entries_size()) return out().entries(0).status();
    return StatusOf(rmq::MULTIPLE_RESULTS, "some handles were refused; see the entries");
  }

  // Rust needs the entries whatever the status.
  const google::protobuf::MessageLite& Respond(const rmq::Status& status) override {
    if (out().entries().empty()) AddEntries(status);
    return ExchangeOf::Respond(status);
  }

  void AddEntries(const rmq::Status& status) {
    for (int i = 0; i < std::min<int>(in().entries_size(), core::limits::kPullMessages); ++i) {
      rmq::AckMessageResponse::Entry& entry = *out().add_entries();
      entry.set_message_id(in().entries(i).message_id());
      entry.set_receipt_handle(in().entries(i).receipt_handle());
      *entry.mutable_status() = status;
    }
  }
};

class ChangeInvisibleDuration final
    : public ExchangeOf<rmq::ChangeInvisibleDurationRequest, rmq::ChangeInvisibleDurationResponse> {
  Refusal Begin(Visit& visit) override {
    const Handle handle = Relinquish(visit, in().receipt_handle());
    v1::NackRequest& nack = *visit.command.mutable_nack();
    nack.add_receipts(handle.receipt);
    // A push consumer reports a failure this way. The group's back-off counts, whatever it asks.
    if (handle.of_push_consumer) return kAccepted;
    const core::Millis delay = ToMillis(in().invisible_duration());
    if (delay.count() < 0 || delay > core::limits::kLease) {
      return StatusOf(rmq::ILLEGAL_INVISIBLE_TIME, "use an invisible time from 0 to ",
                      FormatDuration(core::limits::kLease));
    }
    nack.set_delay_ms(core::ToMillis(delay));
    return kAccepted;
  }

  Refusal Complete(const v1::Reply& reply) override {
    if (reply.has_error()) return Translate(reply.error());
    if (reply.nack().refusals().empty()) return kAccepted;
    return Translate(reply.nack().refusals(0).error(), rmq::INVALID_RECEIPT_HANDLE);
  }

  // Java, Go and Python adopt the handle before they read the status.
  const google::protobuf::MessageLite& Respond(const rmq::Status& status) override {
    out().set_receipt_handle(in().receipt_handle());
    return ExchangeOf::Respond(status);
  }
};

// A stale handle is answered with OK, since clients repeat the call for ever on anything else.
class ForwardMessageToDeadLetterQueue final
    : public ExchangeOf<rmq::ForwardMessageToDeadLetterQueueRequest, rmq::StatusResponse> {
  Refusal Begin(Visit& visit) override {
    v1::NackRequest& nack = *visit.command.mutable_nack();
    nack.add_receipts(Relinquish(visit, in().receipt_handle()).receipt);
    nack.set_dead_letter(true);
    return kAccepted;
  }
};

class SyncLiteSubscription final : public ExchangeOf<rmq::Notice, rmq::StatusResponse> {
  Refusal Begin(Visit& /*visit*/) override {
    return StatusOf(rmq::UNSUPPORTED,
                    "Escrow has no lite topics; use ordinary topics and consumers");
  }
};

}  // namespace

std::unique_ptr<Exchange> NewAckMessage() { return std::make_unique<AckMessage>(); }
std::unique_ptr<Exchange> NewChangeInvisibleDuration() {
  return std::make_unique<ChangeInvisibleDuration>();
}
std::unique_ptr<Exchange> NewForwardMessageToDeadLetterQueue() {
  return std::make_unique<ForwardMessageToDeadLetterQueue>();
}
std::unique_ptr<Exchange> NewSyncLiteSubscription() {
  return std::make_unique<SyncLiteSubscription>();
}

}  // namespace escrow::api::rocketmq
