#include "broker/api/rocketmq/remoting/producers.h"

#include <glog/logging.h>

#include <vector>

#include "broker/api/rocketmq/remoting/wire/properties.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::size_t kMaxProducerGroups = 1024;
constexpr std::size_t kMaxCheckersInAll = 100'000;
// A rollback of any further one counts as a stranger's, which is safe.
constexpr std::size_t kMaxEarlyHalves = 1024;
// By default a client answers its checks on one thread, and each has 3 seconds.
constexpr std::uint32_t kChecksInFlight = 8;
constexpr core::Millis kPauseBeforeRepeat(200);

}  // namespace

std::string Producers::NativeGroup(absl::string_view group) const {
  return session_.caller().ProducerGroup(absl::StrCat("%", group));
}

void Producers::SetClientId(const std::string& client_id) {
  has_client_id_ = true;
  if (client_id == session_.caller().client_id) return;
  std::vector<std::string> groups;
  groups.reserve(checkers_.size());
  for (const auto& [group, checker] : checkers_) groups.push_back(group);
  Clear();
  session_.caller().client_id = client_id;
  for (const std::string& group : groups) Add(group);
}

void Producers::Add(absl::string_view group) {
  auto known = checkers_.find(group);
  if (known == checkers_.end()) {
    DoorContext& door = session_.door();
    if (checkers_.size() == kMaxProducerGroups || door.checkers == kMaxCheckersInAll) {
      LOG_EVERY_T(WARNING, 10)
          << "RocketMQ client " << session_.caller().DisplayName()
          << " gets no check-backs for further producer groups, since there are "
          << kMaxProducerGroups << " on its connection or " << kMaxCheckersInAll << " in all";
      return;
    }
    ++door.checkers;
    const std::string name(group);
    Checker::Channel channel{.send = std::bind_front(&Producers::SendCheck, this, name),
                             .resume_later = [this](SessionId checker) {
                               session_.After(kPauseBeforeRepeat, [this, checker] {
                                 session_.door().sessions.WaitForRoom(checker);
                               });
                             }};
    known = checkers_
                .try_emplace(name, door.sessions, session_.caller(), NativeGroup(group),
                             kChecksInFlight, std::move(channel))
                .first;
  }
  known->second.Register();
}

void Producers::Remove(absl::string_view group) {
  const auto known = checkers_.find(group);
  if (known == checkers_.end()) return;
  session_.writer().ForgetCharges(known->second.session());
  checkers_.erase(known);
  --session_.door().checkers;
}

void Producers::Clear() {
  while (!checkers_.empty()) Remove(checkers_.begin()->first);
}

void Producers::OnPrepared(const std::string& transaction_id, std::uint64_t sender) {
  if ((!has_client_id_ || sender != identity()) && early_halves_.size() < kMaxEarlyHalves) {
    early_halves_.emplace(transaction_id, sender);
  }
}

void Producers::AnswerUnknown(absl::string_view group, const std::string& transaction_id,
                              absl::string_view detail) {
  const auto known = checkers_.find(group);
  if (known != checkers_.end()) known->second.AnswerUnknown(transaction_id, detail);
}

void Producers::Decide(const Header& request, v1::DecideRequest decision) {
  early_halves_.erase(decision.id());
  v1::Command command;
  *command.mutable_decide() = decision;
  const bool is_awaited = !request.is_one_way() || decision.answers_check();
  auto on_reply = [this, request, kept = std::move(decision)](v1::Reply& reply) mutable {
    if (!reply.has_error()) return session_.ReplyOk(request);
    if (reply.error().code() != v1::Error::RETRY_LATER) {
      return session_.Refuse(request, reply.error());
    }
    session_.After(kPauseBeforeRepeat, [this, request, again = std::move(kept)]() mutable {
      Decide(request, std::move(again));
    });
  };
  is_awaited ? session_.Execute(command, std::move(on_reply))
             : session_.ExecuteWithNext(command, std::move(on_reply));
}

bool Producers::SendCheck(const std::string& group, v1::Check& check, SessionId checker,
                          std::size_t charged_bytes) {
  if (check.messages().empty()) return false;
  const v1::StoredMessage& half = check.messages(0);
  const auto early = early_halves_.find(check.id());
  const std::uint64_t answerer = early != early_halves_.end() ? early->second : identity();
  std::string properties;
  AppendProperty(properties, "PGROUP", group);
  AppendProperty(properties, "TRAN_MSG", "true");
  AppendProperty(properties, "TRANSACTION_CHECK_TIMES", absl::StrCat(check.attempt()));
  const RecordPlace place{.topic = half.message().topic(),
                          .queue = half.message().queue(),
                          .handle = answerer,
                          .host = session_.store_host()};
  std::string record;
  if (!AppendRecord(record, half, place, std::move(properties))) return false;
  session_.Notify(RequestCode::kCheckTransaction,
                  {{"commitLogOffset", static_cast<std::int64_t>(answerer)},
                   {"tranStateTableOffset", 0},
                   {"transactionId", check.id()},
                   {"msgId", UniqueKeyOf(half)},
                   {"offsetMsgId", OffsetIdOf(place.host, answerer)},
                   {"topic", place.topic},
                   {"bname", kBrokerName}},
                  record);
  session_.writer().Charge(checker, charged_bytes);
  return true;
}

}  // namespace escrow::api::rocketmq::remoting
