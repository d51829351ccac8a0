// The rules for when a consumer group starts to read a topic, and whether with leases or by queue.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "broker/core/admission.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

// A group's topics all last, or are all temporary. One with a definition has no second topic.
Refusal CheckMayAddTopic(const State& state, const std::string& group, const std::string& topic,
                         const std::optional<records::Lifetime>& lifetime);

// For those who count on the group to keep their messages.
Refusal CheckLasts(const Subscription& subscription);

class Subscriber {
 public:
  using HasWaitingPulls = std::function<bool(const Subscription&)>;

  Subscriber(const State& state, Writer& writer, History& history, const Config& config,
             const Moment& now, Timers& timers, const Admission& admission,
             HasWaitingPulls has_waiting_pulls)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        timers_(timers),
        admission_(admission),
        has_waiting_pulls_(std::move(has_waiting_pulls)) {}

  // For a consumer: finds the group's subscription to the topic or, without an owner, makes it.
  Refusal Subscribe(const std::string& group, const std::string& topic, const v1::Start& start,
                    bool by_queue, const Subscription*& subscription,
                    const std::string& owner = "");
  // For a consumer that the broker keeps nothing for: makes the topic if it is missing.
  Refusal OpenTopic(const std::string& topic);
  Refusal CreateGroup(const v1::CreateGroupRequest& request, Call& call);
  // Whether there is room for another subscription, and where it would start.
  Refusal Admit(const std::string& topic, const v1::Start& start, bool by_queue,
                std::uint64_t& offset) const;
  // From leases to reading by queue, or back.
  Refusal ChangeKind(const Subscription*& subscription);

 private:
  Refusal CreateOnFirstUse(const std::string& group, const std::string& topic,
                           const v1::Start& start, bool by_queue,
                           const Subscription*& subscription);
  Refusal Create(const std::string& group, const std::string& topic, const v1::Start& start,
                 bool by_queue, const Subscription*& subscription);
  bool HasConsumer(const Subscription& subscription) const;

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  Timers& timers_;
  const Admission& admission_;
  const HasWaitingPulls has_waiting_pulls_;
};

}  // namespace escrow::core
