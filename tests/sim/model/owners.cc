#include "tests/sim/model/owners.h"

#include <algorithm>

namespace escrow::sim {
namespace {

constexpr std::string_view kQueuePrefix = "%TMP%";
// With the deliveries whose replies were lost, it may be close to the default limit.
constexpr std::uint32_t kManyDeliveries = 8;

// The topic that a command is about, as far as it may be a visitor's.
std::string VisitedTopicOf(const v1::Command& command) {
  if (!command.send().messages().empty()) return command.send().messages(0).topic();
  return command.attach().topic() + command.detach().topic() + command.pull().topic() +
         command.read().topic();
}

}  // namespace

bool Owners::Judges(const v1::Command& command) { return IsVisited(VisitedTopicOf(command)); }

bool Owners::IsVisited(const std::string& topic) {
  return topic == kLobbyTopic || topic.starts_with(kQueuePrefix);
}

Owners::Owner* Owners::OwnerOfQueue(const std::string& topic) {
  return topic.starts_with(kQueuePrefix) ? &owners_.at(topic.substr(kQueuePrefix.size())) : nullptr;
}

void Owners::OnCommand(const v1::Command& command) {
  if (command.has_attach() && !command.attach().resume()) {
    Owner& owner = owners_[command.attach().owner()];
    owner.request = command.attach();
    ++owner.attaches_asked;
  }
  if (command.has_detach()) {
    Stamp& asked = owners_.at(command.detach().owner()).detach_asked;
    asked = std::min(asked, now_);
  }
  for (const std::string& receipt :
       command.has_ack() ? command.ack().receipts() : command.nack().receipts()) {
    if (!receipts_.contains(receipt)) continue;
    const auto [message, attempt] = receipts_.at(receipt);
    attempt->was_nacked |= command.has_nack();
    attempt->untried_asked |= command.nack().untried();
    Owner* owner = OwnerOfQueue(message->topic);
    if (owner != nullptr && (command.has_ack() || command.nack().dead_letter()))
      owner->finished.insert(message->offset);
  }
}

void Owners::OnReply(core::SessionId session, const Execution& execution, const v1::Reply& reply) {
  const v1::Command& command = execution.command;
  if (reply.has_nack()) return OnNacked(command.nack(), reply.nack());
  if (!Judges(command)) return;
  if (reply.has_error()) return OnRefused(session, execution, reply.error());
  if (reply.has_attach()) OnAttached(session, execution, reply.attach());
  if (reply.has_pull()) OnPulled(session, execution, reply.pull());
  if (reply.has_send()) OnSent(execution, reply.send());
  if (reply.has_read()) OnBrowsed(execution, reply.read());
  if (reply.has_detach()) {
    Stamp& detached = owners_.at(command.detach().owner()).detached;
    detached = std::min(detached, now_);
  }
}

bool Owners::IsSurelyAttached(const Owner& owner, core::SessionId session, Stamp asked) const {
  if (owner.attached > asked || owner.detach_asked != kNotYet) return false;
  const auto stream = owner.streams.find(session);
  return (stream != owner.streams.end() && stream->second < asked) ||
         world_.clock_travel() < owner.safe_until;
}

// A node's clock may run fast.
void Owners::NotePresence(Owner& owner, const Execution& execution) {
  owner.safe_until =
      std::max(owner.safe_until, execution.travel + Millis(owner.request.linger_ms() / 2));
}

void Owners::OnAttached(core::SessionId session, const Execution& execution,
                        const v1::AttachResponse& response) {
  const v1::AttachRequest& request = execution.command.attach();
  Owner& owner = owners_.at(request.owner());
  world_.Require(response.temporary(), request.group(), " has become a lasting group");
  world_.Require(!response.created() || !request.resume(), "a resume has made ", request.group());
  if (request.resume()) world_.Count("owner that came back");
  for (const auto& [name, other] : owners_) {
    if (other.request.topic() != request.topic() || !IsSurelyAttached(other, {}, execution.stamp))
      continue;
    world_.Require(!response.created(), "owners a: ", request.group(), " ended under ", name);
    if (&other == &owner) continue;
    world_.Count("shared temporary group");
    world_.Require(!request.exclusive() && !other.request.exclusive(),
                   "owners b: ", request.owner(), " and ", name, " are both attached to ",
                   request.group());
  }
  // Unless it has been there all along, it is known to be attached only from now on.
  if (!IsSurelyAttached(owner, session, execution.stamp)) owner.attached = now_;
  owner.streams.try_emplace(session, now_);
  NotePresence(owner, execution);
}

void Owners::OnPulled(core::SessionId session, const Execution& execution,
                      const v1::PullResponse& response) {
  const v1::PullRequest& request = execution.command.pull();
  if (request.owner() == kStranger)
    return world_.Fail("owners b: a stranger has pulled from " + request.group());
  Owner& owner = owners_.at(request.owner());
  const auto stream = owner.streams.find(session);
  if (stream != owner.streams.end() && stream->second < execution.stamp)
    NotePresence(owner, execution);
  for (const v1::Delivery& delivery : response.deliveries())
    OnDelivered(session, execution, delivery);
}

void Owners::OnDelivered(core::SessionId session, const Execution& execution,
                         const v1::Delivery& delivery) {
  const std::string& receipt = delivery.receipt();
  Message& message = messages_[receipt.substr(0, receipt.rfind('.'))];
  message.topic = execution.command.pull().topic();
  message.offset = delivery.offset();
  std::uint32_t least_untried = 0;
  std::uint32_t most_untried = 0;
  for (const auto& [number, earlier] : message.attempts) {
    if (number >= delivery.attempt()) break;
    least_untried += earlier.untried < execution.stamp ? 1 : 0;
    most_untried += earlier.untried_asked ? 1 : 0;
    if (earlier.was_nacked || world_.clock_travel() - earlier.travel > kVisitorsLease / 2) continue;
    world_.Count("lease that ended with its stream");
    world_.Require(earlier.session != session, "owners d: ", receipt, " came while it was leased");
  }
  const std::uint32_t untried = delivery.attempt() - delivery.delivery_count();
  if (untried > 0) world_.Count("delivery that did not count");
  world_.Require(least_untried <= untried && untried <= most_untried, "owners e: ", receipt,
                 " has the count ", delivery.delivery_count());
  Attempt& attempt = message.attempts[delivery.attempt()];
  attempt = {.session = session, .travel = execution.travel};
  receipts_[receipt] = {&message, &attempt};
  Owner* owner = OwnerOfQueue(message.topic);
  if (owner != nullptr && delivery.delivery_count() >= kManyDeliveries)
    owner->finished.insert(message.offset);
}

// A visitor gives messages back one by one.
void Owners::OnNacked(const v1::NackRequest& request, const v1::ReceiptsResponse& response) {
  if (!receipts_.contains(request.receipts(0)) || !response.refusals().empty()) return;
  if (request.dead_letter()) world_.Count("dead letter of a temporary group");
  Stamp& untried = receipts_.at(request.receipts(0)).second->untried;
  if (request.untried()) untried = std::min(untried, now_);
}

void Owners::OnSent(const Execution& execution, const v1::SendResponse& response) {
  const std::string topic = VisitedTopicOf(execution.command);
  Owner* owner = OwnerOfQueue(topic);
  if (owner == nullptr) return;
  world_.Require(owner->attaches_asked > 1 || owner->detached > execution.stamp,
                 "owners c: a send has reached ", topic, " after its end");
  const v1::Placement& placement = response.placements(0);
  if (placement.held()) return world_.Count("delayed message for a temporary topic");
  owner->sent.try_emplace(placement.offset(), now_);
}

void Owners::OnBrowsed(const Execution& execution, const v1::ReadResponse& response) {
  const std::string& topic = execution.command.read().topic();
  const Owner* owner = OwnerOfQueue(topic);
  if (owner == nullptr || owner->attaches_asked > 1) return;
  for (const auto& [offset, confirmed] : owner->sent) {
    if (confirmed > execution.stamp || owner->finished.contains(offset)) continue;
    const bool is_beyond_page = offset >= response.next_offset() && offset < response.end_offset();
    world_.Require(is_beyond_page ||
                       std::ranges::count(response.deliveries(), offset, &v1::Delivery::offset) > 0,
                   "owners a: ", topic, " has lost offset ", offset);
  }
}

void Owners::OnRefused(core::SessionId session, const Execution& execution,
                       const v1::Error& error) {
  const v1::Command& command = execution.command;
  const v1::Error::Code code = error.code();
  if (code == v1::Error::RETRY_LATER || code == v1::Error::STORAGE_FULL) {
    return world_.Require(command.has_attach() || command.has_send() || command.has_pull(),
                          "promise 8: a visitor was refused: ", error.message());
  }
  const bool is_gone = code == v1::Error::TOPIC_NOT_FOUND || code == v1::Error::GROUP_NOT_FOUND;
  world_.Require(!command.has_detach() && (is_gone || code == v1::Error::IN_USE),
                 "a visitor was refused: ", error.message());
  if (command.pull().owner() == kStranger) return world_.Count("stranger kept out");
  if (command.has_attach()) {
    world_.Count(is_gone ? "owner that came back too late" : "attach that was in use");
  } else if (command.has_send()) {
    world_.Count("send to an ended topic");
  }
  const std::string name = command.attach().owner() + command.pull().owner();
  const Owner* owner = name.empty() ? OwnerOfQueue(VisitedTopicOf(command)) : &owners_.at(name);
  if (owner == nullptr) return;
  world_.Require(!IsSurelyAttached(*owner, session, execution.stamp),
                 "owners a: ", owner->request.owner(), " was refused: ", error.message());
}

}  // namespace escrow::sim
