// Pulls, of push consumers and of lite ones.
#include <glog/logging.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/config.h"
#include "broker/core/filter/filter.h"

namespace escrow::api::rocketmq::remoting {
namespace {

// The bits of a pull's `sysFlag`.
constexpr std::int64_t kCommitsOffset = 1;
constexpr std::int64_t kMayWait = 2;
constexpr std::int64_t kHasSubscription = 4;
constexpr std::int64_t kOfLiteConsumer = 16;

// A pull often overtakes the heartbeat with its subscription, and a refusal costs the client 3 s.
constexpr core::Millis kHeartbeatPollPeriod(20);
constexpr int kHeartbeatPolls = 25;
constexpr std::size_t kMaxParkedPulls = 1024;
// With one more record, it still fits a frame.
constexpr std::size_t kMaxPullBodyBytes = 8 * kMiB;

// Lives until the client has its reply.
class PullCall : public std::enable_shared_from_this<PullCall> {
 public:
  explicit PullCall(const Request& request)
      : header_(request.frame), session_(request.session), consumers_(request.consumers) {}

  core::Refusal Parse(const Frame& frame) {
    Arguments arguments(frame);
    place_ = {std::string(arguments.Name("consumerGroup")), std::string(arguments.Name("topic")),
              arguments.Number<std::uint32_t>("queueId")};
    const auto at_most = [&](absl::string_view field, std::int64_t most) {
      return static_cast<std::uint32_t>(
          std::clamp<std::int64_t>(arguments.NumberOr(field, 0), 0, most));
    };
    const std::int64_t flags = arguments.NumberOr("sysFlag", 0);
    v1::PullQueueRequest& pull = *command_.mutable_pull_queue();
    pull.set_group(place_.group);
    pull.set_topic(place_.topic);
    pull.set_queue(place_.queue);
    pull.set_offset(arguments.Number<std::uint64_t>("queueOffset"));
    pull.set_max_messages(at_most("maxMsgNums", core::limits::kPullMessages));
    pull.set_max_bytes(at_most("maxMsgBytes", core::limits::kPullBytes));
    if ((flags & kMayWait) != 0) {
      pull.set_wait_ms(at_most("suspendTimeoutMillis", core::limits::kPullWait.count()));
    }
    if ((flags & kCommitsOffset) != 0) commit_ = arguments.NumberOr("commitOffset", 0);
    version_ = arguments.NumberOr("subVersion", 0);
    is_lite_ = (flags & kOfLiteConsumer) != 0;
    began_at_ = skipped_from_ = pull.offset();
    has_filter_ = (flags & kHasSubscription) != 0;
    if (has_filter_) {
      *pull.mutable_filter() = FilterOf(frame.Field("expressionType"), frame.Field("subscription"));
    }
    if (pull.filter().ByteSizeLong() > 2 * core::limits::kFilterBytes) {
      return core::Refuse(v1::Error::INVALID_FILTER, "the filter is over the limit of ",
                          FormatByteSize(core::limits::kFilterBytes));
    }
    return arguments.refusal();
  }

  void Begin() {
    const ConsumerData* consumer = consumers_.Find(place_.group);
    if (has_filter_) return consumer != nullptr ? Execute(consumer->is_broadcast) : FindModel();
    const Subscription* subscription = nullptr;
    if (consumer != nullptr && consumer->subscriptions.contains(place_.topic)) {
      subscription = &consumer->subscriptions.at(place_.topic);
    }
    if (subscription != nullptr && subscription->version >= version_) {
      *command_.mutable_pull_queue()->mutable_filter() = subscription->filter;
      return Execute(consumer->is_broadcast);
    }
    if (polls_++ < kHeartbeatPolls && consumers_.parked_pulls() < kMaxParkedPulls) {
      ++consumers_.parked_pulls();
      return session_.After(kHeartbeatPollPeriod, [self = shared_from_this()] {
        --self->consumers_.parked_pulls();
        self->Begin();
      });
    }
    if (consumer == nullptr) consumers_.AskForHeartbeat(place_.group);
    session_.Reply(
        header_,
        subscription != nullptr ? ReplyCode::kStaleSubscription : ReplyCode::kNoSubscription,
        "no heartbeat on this connection has brought the consumer's latest subscription yet");
  }

 private:
  // Only a heartbeat says whether a consumer broadcasts, and the broker is to keep no messages for
  // one that does. One that does not has made its group known, or will with its first commit.
  void FindModel() {
    v1::Command command;
    command.mutable_get_queues()->set_topic(place_.topic);
    command.mutable_get_queues()->set_group(place_.group);
    session_.Execute(command, [self = shared_from_this()](v1::Reply& reply) {
      const v1::Error::Code code = reply.error().code();
      self->Execute(self->commit_ <= 0 &&
                    (code == v1::Error::GROUP_NOT_FOUND || code == v1::Error::TOPIC_NOT_FOUND));
    });
  }

  void Execute(bool is_broadcast) {
    is_broadcast_ = is_broadcast;
    if (commit_ > 0 && !is_broadcast) consumers_.CommitSoon(place_, commit_);
    v1::Command command = std::move(command_);
    command.mutable_pull_queue()->set_broadcast(is_broadcast);
    if (session_.has_input_ended()) command.mutable_pull_queue()->set_wait_ms(0);
    session_.Execute(command, [self = shared_from_this()](v1::Reply& reply) {
      reply.has_error() ? self->session_.Refuse(self->header_, reply.error())
                        : self->OnPulled(*reply.mutable_pull_queue());
    });
  }

  // A client drops a record that it cannot read, and commits past it. So it gets none: a group's
  // message is first made a dead letter, which keeps it whole.
  void OnPulled(v1::PullQueueResponse& pulled) {
    const bool has_dead_letters =
        !is_broadcast_ && !absl::StartsWith(place_.topic, core::kDeadLetterPrefix);
    std::string records;
    std::vector<std::uint64_t> unreadable;
    for (v1::Delivery& delivery : *pulled.mutable_deliveries()) {
      const std::uint64_t offset = delivery.offset();
      if (records.size() >= kMaxPullBodyBytes) {
        pulled.set_next_offset(offset);
        break;
      }
      const RecordPlace place{place_.topic, place_.queue, offset,
                              HandleOf(pulled.topic_id(), offset), session_.store_host()};
      const bool fits = AppendRecord(records, delivery.stored(), place);
      if (fits || !has_dead_letters) skipped_from_ = offset + 1;
      if (fits) continue;
      has_dead_letters
          ? unreadable.push_back(offset)
          : AppendIncompleteRecord(records, std::move(*delivery.mutable_stored()), place);
    }
    pulled.clear_deliveries();
    for (const v1::DamagedMessage& damaged : pulled.damaged()) {
      LOG_EVERY_T(ERROR, 10) << "RocketMQ client " << session_.caller().DisplayName()
                             << " cannot be given a damaged message: " << damaged.detail();
      if (has_dead_letters && damaged.offset() < pulled.next_offset()) {
        unreadable.push_back(damaged.offset());
      }
    }
    if (unreadable.empty()) return Reply(pulled, records);
    pulled_ = std::move(pulled);
    records_ = std::move(records);
    unanswered_ = unreadable.size();
    for (const std::uint64_t offset : unreadable) DeadLetter(offset);
  }

  void DeadLetter(std::uint64_t offset) {
    LOG_EVERY_T(WARNING, 10) << "Offset " << offset << " of topic " << place_.topic
                             << " becomes a dead letter of group " << place_.group
                             << ", since it is damaged or has more properties than RocketMQ's "
                                "classic clients can read";
    v1::Command command;
    v1::SendBackRequest& back = *command.mutable_send_back();
    back.set_group(place_.group);
    back.mutable_place()->set_topic_id(pulled_.topic_id());
    back.mutable_place()->set_offset(offset);
    back.set_dead_letter(true);
    session_.Execute(command, [self = shared_from_this()](v1::Reply& reply) {
      if (reply.has_error()) self->failure_ = reply.error();
      if (--self->unanswered_ > 0) return;
      self->failure_ ? self->session_.Refuse(self->header_, *self->failure_)
                     : self->Reply(self->pulled_, self->records_);
    });
  }

  void Reply(const v1::PullQueueResponse& pulled, const std::string& records) {
    if (is_lite_ && !is_broadcast_) FollowLiteConsumer(pulled);
    ReplyCode code = ReplyCode::kOk;
    if (pulled.moved()) {
      code = ReplyCode::kPullOffsetMoved;
      consumers_.ForgetCommit(place_);
    } else if (records.empty()) {
      code = pulled.next_offset() < pulled.end_offset() ? ReplyCode::kPullAgain
                                                        : ReplyCode::kPullFoundNothing;
    }
    session_.Reply(header_, code, "",
                   {{"nextBeginOffset", pulled.next_offset()},
                    {"minOffset", pulled.first_offset()},
                    {"maxOffset", pulled.end_offset()},
                    {"suggestWhichBrokerId", 0}},
                   records);
  }

  void FollowLiteConsumer(const v1::PullQueueResponse& pulled) {
    LiteOffsets& offsets = consumers_.lite_offsets();
    if (pulled.moved()) return offsets.OnMoved(place_, began_at_, pulled.next_offset());
    if (const auto offset = offsets.OnSkipped(place_, skipped_from_, pulled.next_offset()))
      consumers_.CommitSoon(place_, *offset);
  }

  const Header header_;
  Session& session_;
  Consumers& consumers_;
  GroupQueue place_;
  v1::Command command_;
  std::int64_t commit_ = 0;
  std::int64_t version_ = 0;
  // A push consumer gives its filter only in heartbeats.
  bool has_filter_ = false;
  bool is_broadcast_ = false;
  bool is_lite_ = false;
  std::uint64_t began_at_ = 0;
  // The offset after the last message that the client gets.
  std::uint64_t skipped_from_ = 0;
  int polls_ = 0;

  // While dead letters are being made.
  v1::PullQueueResponse pulled_;
  std::string records_;
  std::size_t unanswered_ = 0;
  core::Refusal failure_;
};

}  // namespace

core::Refusal Pull(Request& request) {
  const auto call = std::make_shared<PullCall>(request);
  if (auto refusal = call->Parse(request.frame)) return refusal;
  call->Begin();
  return core::kAccepted;
}

core::Refusal CheckFilter(Request& request) {
  v1::Filter text;
  if (auto refusal = ParseFilterToCheck(request.frame.body, text)) return refusal;
  std::shared_ptr<const core::Filter> filter;
  if (auto refusal = core::Filter::Parse(text, filter)) return refusal;
  request.session.ReplyOk(request.frame);
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
