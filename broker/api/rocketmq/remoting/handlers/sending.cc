// Sends, halves and their decisions, and the messages that consumers send back.
#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/api/rocketmq/remoting/wire/sent_messages.h"
#include "broker/core/base/config.h"

namespace escrow::api::rocketmq::remoting {
namespace {

std::uint32_t ToCount(std::int64_t number) {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(number, 0, INT32_MAX));
}

void ReplyToSend(Session& session, const Header& header, absl::string_view offset_ids,
                 std::int64_t queue, std::uint64_t offset, absl::string_view transaction_id) {
  session.ReplyOk(header, {{"msgId", offset_ids},
                           {"queueId", std::max<std::int64_t>(queue, 0)},
                           {"queueOffset", offset},
                           {"transactionId", transaction_id},
                           // Or clients with tracing on would send to a topic that is reserved.
                           {"TRACE_ON", "false"}});
}

void SendPlain(const Request& request, SentMessages& sent) {
  v1::Command command;
  command.mutable_send()->mutable_messages()->Swap(&sent.messages);
  Session& session = request.session;
  DoorContext& door = session.door();
  const std::uint64_t send = absl::HashOf(session.connection(), sent.retry_key);
  const bool may_be_repeat =
      !sent.retry_key.empty() && !door.recent_sends.Begin(send, door.clock().steady);
  if (may_be_repeat) command.mutable_send()->set_retry_key(std::move(sent.retry_key));
  session.Execute(command, [&session, &door, header = Header(request.frame), queue = sent.queue,
                            send, may_be_repeat](v1::Reply& reply) {
    if (may_be_repeat) door.recent_sends.End(send, !reply.has_error(), door.clock().steady);
    if (reply.has_error()) return session.Refuse(header, reply.error());
    const auto& placements = reply.send().placements();
    std::string ids;
    for (const v1::Placement& placement : placements) {
      absl::StrAppend(&ids, ids.empty() ? "" : ",",
                      OffsetIdOf(session.store_host(), HandleOf(0, placement.offset())));
    }
    ReplyToSend(session, header, ids, queue, placements.empty() ? 0 : placements[0].offset(),
                reply.send().id());
  });
}

core::Refusal SendHalf(const Request& request, SentMessages& sent) {
  Producers& producers = request.producers;
  const SendOptions& options = sent.options;
  if (auto refusal = core::ValidateLength("the producer group", options.producer_group, 255)) {
    return refusal;
  }
  producers.Add(options.producer_group);
  v1::Command command;
  v1::PrepareRequest& prepare = *command.mutable_prepare();
  prepare.mutable_messages()->Swap(&sent.messages);
  prepare.set_retry_key(std::move(sent.retry_key));
  prepare.set_group(producers.NativeGroup(options.producer_group));
  prepare.set_client(producers.identity());
  prepare.set_check_after_ms(core::ToMillis(std::min<core::Millis>(
      std::chrono::seconds(ToCount(options.check_after_seconds)), core::limits::kCheckWait)));
  request.Execute(command, [&producers, queue = sent.queue, sender = prepare.client()](
                               Session& session, const Header& header, const v1::Reply& reply) {
    const std::string& id = reply.prepare().id();
    // The client would run its local transaction a second time, for no second message.
    if (reply.prepare().state() == v1::TRANSACTION_STATE_COMMITTED) {
      return session.Refuse(
          header, core::Refuse(v1::Error::CONFLICT, "this message has been sent and committed, as ",
                               id, "; make a new Message for each transaction"));
    }
    producers.OnPrepared(id, sender);
    ReplyToSend(session, header, OffsetIdOf(session.store_host(), sender), queue, 0, id);
  });
  return core::kAccepted;
}

// A consumer does this when request 36 has failed, or when it is orderly and gives up.
core::Refusal SendBackCopy(const Request& request, SentMessages& sent) {
  const SendOptions& options = sent.options;
  if (options.retry_topic.empty() || sent.messages.size() != 1) {
    return core::Refuse(v1::Error::INVALID_ARGUMENT, core::Quote(sent.topic),
                        " takes only single messages that its group has failed with; send to a "
                        "topic of your own, with a delay");
  }
  v1::Command command;
  v1::SendBackRequest& back = *command.mutable_send_back();
  back.set_group(std::string(sent.topic.substr(core::kRetryPrefix.size())));
  v1::Message& message = *back.mutable_copy()->mutable_message() = std::move(sent.messages[0]);
  message.set_topic(std::string(options.retry_topic));
  message.clear_deliver_at_ms();
  message.clear_queue();
  // The count includes this failure, and reaching the most makes a dead letter.
  back.mutable_copy()->set_retries(ToCount(std::int64_t{ToCount(options.failures)} - 1));
  back.set_max_retries(ToCount(std::int64_t{ToCount(options.max_retries)} - 1));
  request.Execute(command, [](Session& session, const Header& header, v1::Reply& /*reply*/) {
    ReplyToSend(session, header, OffsetIdOf(session.store_host(), 0), 0, 0, "");
  });
  return core::kAccepted;
}

}  // namespace

core::Refusal Send(Request& request) {
  Session& session = request.session;
  SentMessages sent;
  core::Refusal refusal =
      ImportSend(request.frame, session.peer().host, session.door().clock().wall_ms, sent);
  // What is refused may have been expanded up to the limit first.
  request.expanded_bytes = refusal ? core::limits::kBody : 0;
  if (refusal) return refusal;
  for (const v1::Message& message : sent.messages) request.expanded_bytes += message.body().size();
  if (absl::StartsWith(sent.topic, core::kRetryPrefix)) return SendBackCopy(request, sent);
  if (sent.options.is_half) return SendHalf(request, sent);
  SendPlain(request, sent);
  return core::kAccepted;
}

core::Refusal EndTransaction(Request& request) {
  const Frame& frame = request.frame;
  Arguments arguments(frame);
  const absl::string_view group = arguments.Name("producerGroup");
  std::string id(arguments.Name("transactionId"));
  const std::int64_t outcome = arguments.NumberOr("commitOrRollback", 0);
  const auto client = static_cast<std::uint64_t>(arguments.NumberOr("commitLogOffset", 0));
  if (arguments.refusal()) return arguments.refusal();
  const bool answers_check = frame.Field("fromTransactionCheck") == "true";
  if (outcome != kCommitType && outcome != kRollbackType) {
    if (answers_check) request.producers.AnswerUnknown(group, id, frame.remark);
    request.session.ReplyOk(frame);
    return core::kAccepted;
  }
  v1::DecideRequest decision;
  decision.set_id(std::move(id));
  decision.set_outcome(outcome == kCommitType ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK);
  decision.set_group(request.producers.NativeGroup(group));
  decision.set_answers_check(answers_check);
  decision.set_client(client != 0 ? client : request.producers.identity());
  request.producers.Decide(frame, std::move(decision));
  return core::kAccepted;
}

core::Refusal SendBack(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  v1::SendBackRequest& back = *command.mutable_send_back();
  back.set_group(std::string(arguments.Name("group")));
  const auto place = PlaceOf(arguments.NumberOr("offset", 0));
  const std::int64_t level = arguments.NumberOr("delayLevel", 0);
  const std::int64_t max_retries = arguments.NumberOr("maxReconsumeTimes", -1);
  if (arguments.refusal()) return arguments.refusal();
  if (!place) {
    return core::Refuse(v1::Error::INVALID_ARGUMENT,
                        "the offset is not that of a pulled message; send the message itself to "
                        "the group's retry topic");
  }
  *back.mutable_place() = *place;
  back.set_max_retries(ToCount(max_retries < 0 ? kDefaultMaxRetries : max_retries));
  back.set_dead_letter(level < 0);
  if (level > 0) back.set_delay_ms(core::ToMillis(DelayOfLevel(level)));
  request.Execute(command);
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
