// What the runtime offers the front doors, and what it needs from its host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/any_invocable.h"
#include "broker/core/access/rights.h"
#include "broker/core/ports.h"

namespace escrow::runtime {

using core::Effect;
using core::SessionId;

// The one way in, for every protocol. See core::Core for the meaning of the calls.
class Service {
 public:
  virtual ~Service() = default;

  virtual void OpenSession(SessionId session, std::string address, core::Principal principal) = 0;
  virtual void ChangePrincipal(SessionId session, core::Principal principal) = 0;
  // While this is false, the session's commands have to wait with the client.
  virtual bool HasRoom(SessionId session) = 0;
  virtual void Execute(SessionId session, v1::Command& command) = 0;
  virtual void Sent(SessionId session, std::size_t charged_bytes) = 0;
  virtual void EndInput(SessionId session) = 0;
  virtual void CloseSession(SessionId session) = 0;
  // Closes it for a reason of the broker's own, so that its client's open work is left to go on.
  virtual void DropSession(SessionId session) = 0;
};

// The one way out. All that an effect reveals is committed by then; its session may have closed.
class EffectSink {
 public:
  virtual ~EffectSink() = default;

  virtual void Deliver(Effect&& effect) = 0;
  // Only in a cluster: the leader that had the session is lost to it. Its unanswered commands stay
  // so, and may or may not take effect. It is still open, as if new, and has yet to be closed.
  virtual void Sever(SessionId /*session*/, const std::string& /*reason*/) {}
};

// Jobs of one lane run one at a time; lanes may run beside each other and beside the runtime.
enum class Lane : std::uint8_t {
  kLog,
  kIndex,
  // Reads of recent messages, which the page cache is likely to hold.
  kWarmRead,
  kColdRead,
  // Reads of halves for check-backs.
  kCheck,
  // A cluster node's calls to etcd.
  kRegistry,
};

struct Job {
  Lane lane = Lane::kLog;
  // About how much it reads or writes.
  std::size_t bytes = 0;
  // May block, and touches nothing that the runtime uses meanwhile.
  absl::AnyInvocable<void()> work;
  // Runs afterwards on the runtime's thread, between calls to the runtime.
  absl::AnyInvocable<void()> then;
};

class Executor {
 public:
  virtual ~Executor() = default;

  virtual void Submit(Job job) = 0;
};

}  // namespace escrow::runtime
