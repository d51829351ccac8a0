// What owners are promised:
//   a. An owner that is connected, or comes back within its linger, loses nothing.
//   b. An exclusive owner is alone, and a temporary group serves no stranger.
//   c. A temporary topic takes no send once its owner has detached.
//   d. A message is leased once at a time for as long as its stream lasts.
//   e. A delivery's count leaves out exactly the deliveries that were given back untried.
// That all temporary things go in the end, and lost leases return, is checked after the storm.
#pragma once

#include <map>
#include <set>
#include <string>

#include "broker/core/base/ids.h"
#include "tests/sim/model/execution.h"
#include "tests/sim/world.h"

namespace escrow::sim {

class Owners {
 public:
  Owners(World& world, const Stamp& now) : world_(world), now_(now) {}

  static bool Judges(const v1::Command& command);
  static bool IsVisited(const std::string& topic);

  // Both take every command.
  void OnCommand(const v1::Command& command);
  void OnReply(core::SessionId session, const Execution& execution, const v1::Reply& reply);

 private:
  struct Owner {
    v1::AttachRequest request;
    // Not counting those that resume. A second one may make anew what has ended.
    int attaches_asked = 0;
    Stamp attached = kNotYet;
    Stamp detach_asked = kNotYet;
    Stamp detached = kNotYet;
    // When each was confirmed as keeping it attached.
    std::map<core::SessionId, Stamp> streams;
    // Until the clock has travelled so far, its linger cannot have run out.
    Millis safe_until{};
    // Of its queue: when each offset was confirmed.
    std::map<std::uint64_t, Stamp> sent;
    // Those that a nack or ack may have finished, or that may have used up their attempts.
    std::set<std::uint64_t> finished;
  };
  struct Attempt {
    core::SessionId session{};
    Millis travel{};
    bool was_nacked = false;
    bool untried_asked = false;
    Stamp untried = kNotYet;
  };
  struct Message {
    std::string topic;
    std::uint64_t offset = 0;
    std::map<std::uint32_t, Attempt> attempts;
  };

  Owner* OwnerOfQueue(const std::string& topic);
  // Whether it has been attached from before that command until now.
  bool IsSurelyAttached(const Owner& owner, core::SessionId session, Stamp asked) const;
  void NotePresence(Owner& owner, const Execution& execution);
  void OnAttached(core::SessionId session, const Execution& execution,
                  const v1::AttachResponse& response);
  void OnPulled(core::SessionId session, const Execution& execution,
                const v1::PullResponse& response);
  void OnDelivered(core::SessionId session, const Execution& execution,
                   const v1::Delivery& delivery);
  void OnNacked(const v1::NackRequest& request, const v1::ReceiptsResponse& response);
  void OnSent(const Execution& execution, const v1::SendResponse& response);
  void OnBrowsed(const Execution& execution, const v1::ReadResponse& response);
  void OnRefused(core::SessionId session, const Execution& execution, const v1::Error& error);

  World& world_;
  const Stamp& now_;
  std::map<std::string, Owner> owners_;
  // By their receipts less the last field.
  std::map<std::string, Message> messages_;
  std::map<std::string, std::pair<Message*, Attempt*>> receipts_;
};

}  // namespace escrow::sim
