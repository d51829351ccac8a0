// ReceiveMessage: one pull, whose reply is streamed as a status, the messages and a timestamp.
#include <algorithm>
#include <utility>

#include "broker/api/rocketmq/grpc/calls.h"
#include "broker/api/rocketmq/grpc/message_codec.h"
#include "broker/core/base/config.h"

namespace escrow::api::rocketmq {
namespace {

// Until the first renewal, and again after a restart, when nobody knows who holds the message.
constexpr core::Millis kFirstPushLease = std::chrono::minutes(1);
constexpr core::Millis kWaitWithoutAnyLimit = std::chrono::seconds(20);
// The reply must be in before the deadline, and a pull with a filter may take a second longer.
constexpr core::Millis kTimeToReply{1500};
constexpr std::size_t kMaxAttemptIdBytes = 128;

// Rust's deadline equals its polling time. Go and C++ may send only a deadline.
core::Millis WaitFor(const rmq::ReceiveMessageRequest& request, std::optional<core::Millis> left) {
  core::Millis wait = left.value_or(kWaitWithoutAnyLimit);
  if (request.has_long_polling_timeout()) wait = ToMillis(request.long_polling_timeout());
  if (left) wait = std::min(wait, std::max(*left - kTimeToReply, *left / 2));
  return std::clamp(wait, core::Millis(0), core::limits::kPullWait);
}

Refusal TranslatePull(const GrpcCaller& caller, const rmq::ReceiveMessageRequest& request,
                      v1::PullRequest& pull) {
  pull.set_topic(caller.NativeName(request.message_queue().topic()));
  pull.set_group(caller.NativeName(request.group()));
  ESCROW_RETURN_IF_REFUSED(RefuseAs(rmq::ILLEGAL_TOPIC, core::ValidateTopicToRead(pull.topic())));
  ESCROW_RETURN_IF_REFUSED(
      RefuseAs(rmq::ILLEGAL_CONSUMER_GROUP, core::ValidateName("consumer group", pull.group())));
  ESCROW_RETURN_IF_REFUSED(
      RefuseAs(rmq::BAD_REQUEST,
               core::ValidateLength("the attempt id", request.attempt_id(), kMaxAttemptIdBytes)));
  pull.set_max_messages(std::clamp<int>(request.batch_size(), 0, core::limits::kPullMessages));

  const core::Millis lease =
      request.auto_renew() ? kFirstPushLease : ToMillis(request.invisible_duration());
  if (lease.count() <= 0 || lease > core::limits::kLease) {
    return StatusOf(rmq::ILLEGAL_INVISIBLE_TIME, "use an invisible time from 1ms to ",
                    FormatDuration(core::limits::kLease));
  }
  pull.set_lease_ms(core::ToMillis(lease));

  const rmq::FilterExpression& filter = request.filter_expression();
  filter.type() == rmq::FilterExpression::SQL
      ? pull.mutable_filter()->set_sql(filter.expression())
      : pull.mutable_filter()->set_tags(filter.expression());
  return kAccepted;
}

rmq::Status StatusOfPull(const v1::Reply& reply) {
  if (reply.has_error()) return Translate(reply.error());
  if (!reply.pull().deliveries().empty()) return StatusOf(rmq::OK);
  if (reply.pull().damaged().empty()) return StatusOf(rmq::MESSAGE_NOT_FOUND, "no new message");
  return StatusOf(rmq::INTERNAL_SERVER_ERROR, "the message at offset ",
                  reply.pull().damaged(0).offset(),
                  " is damaged: ", reply.pull().damaged(0).detail());
}

class ReceiveCall final : public ClientCall {
 public:
  explicit ReceiveCall(const MethodContext& method_context) : ClientCall(method_context) {
    method().source->AwaitStream(method(), context(), stream_, ArrivalTag());
  }

  void Resume() override {
    if (sessions().is_draining()) return Fail(ShuttingDownStatus());
    if (!service().HasRoom(session())) return sessions().WaitForRoom(session());
    rmq::ReceiveMessageRequest request;
    if (const grpc::Status parsed = ParseRequest(incoming_, request); !parsed.ok()) {
      return Fail(parsed);
    }
    Client* client = nullptr;
    v1::Command command;
    v1::PullRequest& pull = *command.mutable_pull();
    Refusal refusal = FindClient(client);
    if (!refusal) refusal = TranslatePull(caller(), request, pull);
    if (refusal) return WriteStatus(*refusal);
    topic_ = caller().Qualified(request.message_queue().topic());
    attempt_id_ = request.attempt_id();
    auto_renew_ = request.auto_renew();
    clients().RequeueIfRepeated(*client, pull.topic(), attempt_id_);
    pull.set_wait_ms(core::ToMillis(WaitFor(request, TimeLeft())));
    Execute(command);
  }

  void Receive(Effect&& effect) override {
    auto& reply = std::get<v1::Reply>(effect.message);
    const rmq::Status status = StatusOfPull(reply);
    deliveries_.Swap(reply.mutable_pull()->mutable_deliveries());
    for (const v1::Delivery& delivery : deliveries_) receipts_.push_back(delivery.receipt());
    if (auto_renew_ && !receipts_.empty()) {
      clients().AutoRenew(caller(), topic_.NativeName(), {attempt_id_, receipts_});
    }
    WriteStatus(status);
  }

  void Sever(const std::string& reason) override {
    if (!is_writing()) Fail(SeveredStatus(reason));
  }

 private:
  void AwaitNextCall() override { new ReceiveCall(method_context()); }
  void Begin() override { stream_.Read(&incoming_, Tag(read_)); }

  // Clients hand nothing over until the stream has ended well.
  void OnDone() override {
    if (context().IsCancelled() && !is_complete_) clients().Requeue(caller(), receipts_);
  }

  std::optional<core::Millis> TimeLeft() {
    const std::chrono::system_clock::time_point deadline = context().deadline();
    if (deadline == std::chrono::system_clock::time_point::max()) return std::nullopt;
    return std::chrono::floor<core::Millis>(deadline.time_since_epoch()) -
           core::Millis(clients().Now().wall_ms);
  }

  void WriteStatus(const rmq::Status& status) {
    rmq::ReceiveMessageResponse response;
    *response.mutable_status() = status;
    stream_.Write(ToBuffer(response), WriteTag(written_));
  }

  void WriteNext() {
    while (next_ < deliveries_.size()) {
      v1::Delivery& delivery = deliveries_[next_++];
      rmq::ReceiveMessageResponse response;
      rmq::Message& message = *response.mutable_message();
      Export(caller(), topic_, delivery, message);
      message.mutable_system_properties()->set_receipt_handle(
          ReceiptHandle{delivery.receipt(), auto_renew_}.ToString());
      if (!IsTooLargeFor(caller(), response))
        return stream_.Write(ToBuffer(response), WriteTag(written_));
      clients().DeadLetter(caller(), delivery.receipt());
    }
    is_complete_ = true;
    rmq::ReceiveMessageResponse last;
    *last.mutable_delivery_timestamp() = ToTimestamp(clients().Now().wall_ms);
    stream_.WriteAndFinish(ToBuffer(last), {}, grpc::Status::OK, WriteTag(finished_));
  }

  void Fail(const grpc::Status& status) { stream_.Finish(status, WriteTag(finished_)); }

  RawStream stream_{&context()};
  grpc::ByteBuffer incoming_;
  // All that is kept of the request while it waits, each of a checked length.
  Resource topic_;
  std::string attempt_id_;
  bool auto_renew_ = false;
  google::protobuf::RepeatedPtrField<v1::Delivery> deliveries_;
  std::vector<std::string> receipts_;
  int next_ = 0;
  bool is_complete_ = false;

  Completion read_ = Handler([this](bool ok) { ok ? Resume() : Fail(MalformedStatus()); });
  Completion written_ = Handler([this](bool ok) {
    if (ok) WriteNext();
  });
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeReceives(const MethodContext& method_context) { new ReceiveCall(method_context); }

}  // namespace escrow::api::rocketmq
