// Sends, halves, their ends, and recalls.
#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "broker/api/rocketmq/common/messages.h"
#include "broker/api/rocketmq/grpc/handlers/handler.h"
#include "broker/api/rocketmq/grpc/message_codec.h"
#include "broker/core/base/config.h"

namespace escrow::api::rocketmq {
namespace {

// A recall handle is "<the core's message id>:<the client's>".
constexpr absl::string_view kRecallSeparator = ":";

bool IsHalf(const rmq::Message& message) {
  return message.system_properties().message_type() == rmq::TRANSACTION;
}

class SendMessage final : public UnaryHandlerOf<rmq::SendMessageRequest, rmq::SendMessageResponse> {
  bool is_new_work() const override { return true; }

  Refusal Begin(RequestContext& context) override {
    ESCROW_RETURN_IF_REFUSED(RefuseAs(
        rmq::BAD_REQUEST, core::ValidateCount("the number of messages", in().messages_size(),
                                              core::limits::kMessagesPerRequest)));
    if (std::ranges::any_of(in().messages(), IsHalf)) return BeginHalf(context);
    v1::SendRequest& send = *context.command.mutable_send();
    ESCROW_RETURN_IF_REFUSED(ImportAll(context, *send.mutable_messages()));
    send.set_retry_key(RetryKey(context.caller, send.messages()));
    return kAccepted;
  }

  Refusal BeginHalf(RequestContext& context) {
    if (in().messages_size() > 1) {
      return StatusOf(rmq::BAD_REQUEST, "a half cannot be part of a batch; send it by itself");
    }
    const rmq::Message& half = in().messages(0);
    const Resource topic = context.caller.Qualified(half.topic());
    Checker* checker = context.clients.AddTopic(context.client, topic);
    // The core is to know the sender by then, so that it is asked first.
    if (checker != nullptr && !std::exchange(has_waited_, true)) {
      context.postponed = checker->AwaitRegistration(context.session);
      if (context.postponed) return kAccepted;
    }
    v1::PrepareRequest& prepare = *context.command.mutable_prepare();
    ESCROW_RETURN_IF_REFUSED(ImportAll(context, *prepare.mutable_messages()));
    prepare.set_retry_key(RetryKey(context.caller, prepare.messages()));
    prepare.set_group(context.caller.ProducerGroup(topic.NativeName()));
    prepare.set_client(context.caller.IdentityHash());
    const core::Millis check_after =
        ToMillis(half.system_properties().orphaned_transaction_recovery_duration());
    prepare.set_check_after_ms(
        core::ToMillis(std::clamp(check_after, core::Millis(0), core::limits::kCheckWait)));
    return kAccepted;
  }

  Refusal ImportAll(const RequestContext& context, core::Messages& messages) {
    const std::int64_t now_ms = context.clients.Now().wall_ms;
    std::size_t bytes = 0;
    for (rmq::Message& sent : *in().mutable_messages()) {
      v1::Message& message = *messages.Add();
      ESCROW_RETURN_IF_REFUSED(Import(context.caller, now_ms, sent, message));
      // At once, since each further one may expand to 4 MiB.
      bytes += message.body().size();
      if (bytes > core::limits::kBytesPerRequest) {
        return RefuseAs(rmq::MESSAGE_BODY_TOO_LARGE, core::ValidateMessages(messages));
      }
    }
    // Topic and body of a single message have passed, so only its attributes can be too much.
    return messages.size() == 1
               ? RefuseAs(rmq::MESSAGE_PROPERTIES_TOO_LARGE, core::ValidateMessages(messages))
               : kAccepted;
  }

  Refusal Complete(const v1::Reply& reply) override {
    if (reply.has_error()) return Translate(reply.error());
    if (reply.has_prepare()) out().add_entries()->set_transaction_id(reply.prepare().id());
    for (const v1::Placement& placement : reply.send().placements()) {
      const int part = out().entries_size();
      const rmq::SystemProperties& system = in().messages(part).system_properties();
      rmq::SendMessageResponse::Entry& entry = *out().add_entries();
      entry.set_offset(static_cast<std::int64_t>(placement.offset()));
      if (system.has_delivery_timestamp()) {
        entry.set_recall_handle(
            absl::StrCat(reply.send().id(), ".", part, kRecallSeparator, system.message_id()));
      }
    }
    return kAccepted;
  }

  // A batch is sent whole or not at all, so its entries share the status.
  const google::protobuf::MessageLite& Respond(const rmq::Status& status) override {
    const int count = std::min(in().messages_size(), core::limits::kMessagesPerRequest);
    for (int i = 0; i < count; ++i) {
      auto& entry = i < out().entries_size() ? *out().mutable_entries(i) : *out().add_entries();
      entry.set_message_id(in().messages(i).system_properties().message_id());
      *entry.mutable_status() = status;
    }
    return UnaryHandlerOf::Respond(status);
  }

  bool has_waited_ = false;
};

class EndTransaction final
    : public UnaryHandlerOf<rmq::EndTransactionRequest, rmq::StatusResponse> {
  using Request = rmq::EndTransactionRequest;

  Refusal Begin(RequestContext& context) override {
    const std::string& id = in().transaction_id();
    const std::string topic = context.caller.NativeName(in().topic());
    const std::vector<ClientChannel*>& channels = context.client.channels;
    Checker* checker = channels.empty() ? nullptr : channels.back()->FindChecker(topic);
    if (in().resolution() == Request::TRANSACTION_RESOLUTION_UNSPECIFIED) {
      if (checker != nullptr) checker->AnswerUnknown(id);
      return kAccepted;
    }
    if (!Request::Resolution_IsValid(in().resolution())) {
      return StatusOf(rmq::BAD_REQUEST, "the resolution must be COMMIT or ROLLBACK");
    }
    v1::DecideRequest& decide = *context.command.mutable_decide();
    decide.set_id(id);
    decide.set_outcome(in().resolution() == Request::COMMIT ? v1::OUTCOME_COMMIT
                                                            : v1::OUTCOME_ROLLBACK);
    decide.set_group(context.caller.ProducerGroup(topic));
    decide.set_client(context.caller.IdentityHash());
    // Go, C# and C++ never say.
    decide.set_answers_check(in().source() == Request::SOURCE_UNSPECIFIED
                                 ? checker != nullptr && checker->WasAskedAbout(id)
                                 : in().source() == Request::SOURCE_SERVER_CHECK);
    return kAccepted;
  }

  Refusal Complete(const v1::Reply& reply) override {
    if (reply.has_error()) return Translate(reply.error(), rmq::INVALID_TRANSACTION_ID);
    return kAccepted;
  }
};

class RecallMessage final
    : public UnaryHandlerOf<rmq::RecallMessageRequest, rmq::RecallMessageResponse> {
  Refusal Begin(RequestContext& context) override {
    const std::pair<std::string, std::string> ids =
        absl::StrSplit(in().recall_handle(), absl::MaxSplits(kRecallSeparator, 1));
    context.command.mutable_recall()->set_message_id(ids.first);
    out().set_message_id(ids.second);
    return kAccepted;
  }
};

}  // namespace

HandlerTable ProducerHandlers() {
  return {{"SendMessage", NewHandler<SendMessage>},
          {"EndTransaction", NewHandler<EndTransaction>},
          {"RecallMessage", NewHandler<RecallMessage>}};
}

}  // namespace escrow::api::rocketmq
