// What a consumer does with a message that it has received.
#include <algorithm>

#include "broker/api/rocketmq/grpc/handlers/handler.h"
#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq {
namespace {

// The client is done with the message, so its lease is renewed no more.
ReceiptHandle StopRenewing(RequestContext& context, const std::string& text) {
  ReceiptHandle handle = ReceiptHandle::Parse(text);
  context.client.held.erase(handle.receipt);
  return handle;
}

class AckMessage final : public UnaryHandlerOf<rmq::AckMessageRequest, rmq::AckMessageResponse> {
  Refusal Begin(RequestContext& context) override {
    ESCROW_RETURN_IF_REFUSED(
        RefuseAs(rmq::BAD_REQUEST, core::ValidateCount("the number of entries", in().entries_size(),
                                                       core::limits::kPullMessages)));
    v1::AckRequest& ack = *context.command.mutable_ack();
    for (const rmq::AckMessageRequest::Entry& entry : in().entries()) {
      ack.add_receipts(StopRenewing(context, entry.receipt_handle()).receipt);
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
    return UnaryHandlerOf::Respond(status);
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

class ChangeInvisibleDuration final : public UnaryHandlerOf<rmq::ChangeInvisibleDurationRequest,
                                                            rmq::ChangeInvisibleDurationResponse> {
  Refusal Begin(RequestContext& context) override {
    const ReceiptHandle handle = StopRenewing(context, in().receipt_handle());
    v1::NackRequest& nack = *context.command.mutable_nack();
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
    return UnaryHandlerOf::Respond(status);
  }
};

// A stale handle is answered with OK, since clients repeat the call for ever on anything else.
class ForwardMessageToDeadLetterQueue final
    : public UnaryHandlerOf<rmq::ForwardMessageToDeadLetterQueueRequest, rmq::StatusResponse> {
  Refusal Begin(RequestContext& context) override {
    v1::NackRequest& nack = *context.command.mutable_nack();
    nack.add_receipts(StopRenewing(context, in().receipt_handle()).receipt);
    nack.set_dead_letter(true);
    return kAccepted;
  }
};

class SyncLiteSubscription final : public UnaryHandlerOf<rmq::Notice, rmq::StatusResponse> {
  Refusal Begin(RequestContext& /*context*/) override {
    return StatusOf(rmq::UNSUPPORTED,
                    "Escrow has no lite topics; use ordinary topics and consumers");
  }
};

}  // namespace

HandlerTable ConsumerHandlers() {
  return {{"AckMessage", NewHandler<AckMessage>},
          {"ChangeInvisibleDuration", NewHandler<ChangeInvisibleDuration>},
          {"ForwardMessageToDeadLetterQueue", NewHandler<ForwardMessageToDeadLetterQueue>},
          {"SyncLiteSubscription", NewHandler<SyncLiteSubscription>}};
}

}  // namespace escrow::api::rocketmq
