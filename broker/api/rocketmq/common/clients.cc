#include "broker/api/rocketmq/common/clients.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq {
namespace {

constexpr std::size_t kMaxClients = 100'000;
constexpr std::size_t kMaxTopicsPerClient = 1024;
// Pairs of client and topic: those that are remembered, and those that get check-backs.
constexpr std::size_t kMaxTopicsInAll = 100'000;
// Clients send a heartbeat every 10 or 30 seconds.
constexpr core::Millis kClientTimeout = std::chrono::minutes(2);
// Python and Java drop a check that comes before their start-up has ended.
constexpr core::Millis kStartUpTime{500};

constexpr core::Millis kRenewalPeriod = std::chrono::seconds(3);
// Outlasts the wait for a heartbeat, by which a client whose channel broke shows that it lives.
constexpr core::Millis kRenewedLease = std::chrono::seconds(12);
constexpr core::Millis kLongestHold = std::chrono::hours(3);
// For acks that are still on their way.
constexpr core::Millis kLeaseAfterTermination = std::chrono::seconds(1);

class NullEndpoint final : public Endpoint {
  void Receive(Effect&& /*effect*/) override {}
};

bool AdmitTopic(std::size_t& count) {
  if (count == kMaxTopicsInAll) {
    LOG_EVERY_T(WARNING, 10) << "RocketMQ clients use " << kMaxTopicsInAll
                             << " topics together, and get no check-backs for further ones";
    return false;
  }
  ++count;
  return true;
}

}  // namespace

core::Refusal Clients::Touch(const Caller& caller, Client*& client) {
  std::string identity = caller.Identity();
  if (by_identity_.size() >= kMaxClients && !by_identity_.contains(identity)) {
    return core::Refuse(
        v1::Error::LIMIT_REACHED, "the broker is at its limit of ", kMaxClients,
        " RocketMQ clients; keep one for each process instead of one for each send");
  }
  client = &by_identity_[std::move(identity)];
  client->last_heard = Now().steady;
  if (std::exchange(client->may_be_gone, false)) ExtendHeld(*client, kRenewedLease);
  return core::kAccepted;
}

Checker* Clients::AddTopic(Client& client, const Resource& topic) {
  std::string name = topic.NativeName();
  auto known = client.topics.find(name);
  if (known == client.topics.end()) {
    if (client.topics.size() == kMaxTopicsPerClient || core::ValidateTopicName(name) ||
        !AdmitTopic(topics_)) {
      return nullptr;
    }
    known = client.topics.emplace(std::move(name), topic).first;
  }
  return client.channels.empty() ? nullptr : client.channels.back()->EnsureChecker(known->second);
}

bool Clients::AdmitChecker() { return AdmitTopic(checkers_); }

void Clients::OnChannelClosed(Client& client, const ClientChannel& channel) {
  std::erase(client.channels, &channel);
  if (!client.channels.empty()) return;
  client.may_be_gone = true;
  ExtendHeld(client, kRenewedLease);
}

void Clients::OnTermination(Client& client) {
  ExtendHeld(client, kLeaseAfterTermination);
  client.held.clear();
  client.last_batches.clear();
}

void Clients::AutoRenew(const Caller& caller, const std::string& topic, Client::Batch batch) {
  const auto found = by_identity_.find(caller.Identity());
  if (found == by_identity_.end()) return;
  Client& client = found->second;
  const core::Deadline now = Now().steady;
  for (const std::string& receipt : batch.receipts) client.held[receipt] = now;
  if (!batch.attempt_id.empty()) client.last_batches[topic] = std::move(batch);
}

void Clients::RequeueIfRepeated(Client& client, const std::string& topic,
                                const std::string& attempt_id) {
  auto last = client.last_batches.extract(topic);
  if (last.empty() || last.mapped().attempt_id != attempt_id) return;
  std::vector<std::string>& receipts = last.mapped().receipts;
  std::erase_if(receipts, [&](const std::string& each) { return !client.held.contains(each); });
  NackUntried(&client, receipts);
}

void Clients::Requeue(const Caller& caller, const std::vector<std::string>& receipts) {
  const auto found = by_identity_.find(caller.Identity());
  NackUntried(found == by_identity_.end() ? nullptr : &found->second, receipts);
}

void Clients::DeadLetter(const Caller& caller, const std::string& receipt) {
  const auto found = by_identity_.find(caller.Identity());
  if (found != by_identity_.end()) found->second.held.erase(receipt);
  v1::Command command;
  command.mutable_nack()->set_dead_letter(true);
  command.mutable_nack()->add_receipts(receipt);
  ExecuteOneWay(command);
}

void Clients::NackUntried(Client* client, const std::vector<std::string>& receipts) {
  if (receipts.empty()) return;
  v1::Command command;
  command.mutable_nack()->set_untried(true);
  for (const std::string& receipt : receipts) {
    command.mutable_nack()->add_receipts(receipt);
    if (client != nullptr) client->held.erase(receipt);
  }
  ExecuteOneWay(command);
}

void Clients::ExtendHeld(const Client& client, core::Millis lease) {
  for (auto next = client.held.begin(); next != client.held.end();) {
    v1::Command command;
    v1::ExtendRequest& extend = *command.mutable_extend();
    extend.set_lease_ms(core::ToMillis(lease));
    for (std::uint32_t i = 0; i < core::limits::kPullMessages && next != client.held.end(); ++i) {
      extend.add_receipts((next++)->first);
    }
    ExecuteOneWay(command);
  }
}

void Clients::ExecuteOneWay(v1::Command& command) {
  if (sessions_.is_draining()) return;
  NullEndpoint endpoint;
  // It only ever names receipts that the client was given.
  const SessionId session = sessions_.Open(endpoint, "broker", /*key=*/nullptr);
  sessions_.service().Execute(session, command);
  sessions_.Close(session);
}

core::Deadline Clients::WakeAfterStartUp(SessionId session) {
  return wakes_.emplace_back(Now().steady + kStartUpTime, session).first;
}

void Clients::Tick(core::Deadline now) {
  for (; !wakes_.empty() && wakes_.front().first <= now; wakes_.pop_front()) {
    sessions_.WaitForRoom(wakes_.front().second);
  }
  if (now < next_renewal_) return;
  next_renewal_ = now + kRenewalPeriod;
  absl::erase_if(by_identity_, [&](const auto& entry) {
    const Client& client = entry.second;
    const bool is_gone = client.channels.empty() && now - client.last_heard > kClientTimeout;
    if (is_gone) topics_ -= client.topics.size();
    return is_gone;
  });
  for (auto& [identity, client] : by_identity_) {
    absl::erase_if(client.held, [&](const auto& held) { return now - held.second > kLongestHold; });
    if (!client.may_be_gone && now - client.last_heard <= kClientTimeout) {
      ExtendHeld(client, kRenewedLease);
    }
  }
}

core::Deadline Clients::NextDeadline() const {
  return std::min(wakes_.empty() ? core::kNever : wakes_.front().first,
                  by_identity_.empty() ? core::kNever : next_renewal_);
}

}  // namespace escrow::api::rocketmq
