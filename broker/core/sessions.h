// The connected clients, and how much is on its way to each.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "broker/core/access/rights.h"
#include "broker/core/base/config.h"
#include "broker/core/ports.h"

namespace escrow::core {

// A stream, or one unary call.
struct Session {
  // The name that it registered with, or else its address.
  std::string name;
  ConnectionId connection{};
  // The latest of its commands with `after` that has not been turned away.
  std::uint64_t last_in_order = 0;
  std::optional<ProducerId> producer;
  ClientId client = ClientId::kNone;
  Principal principal;
  std::size_t unsent_bytes = 0;
};

// The command in hand.
struct Call {
  // Who to record as the author of an operator's action.
  std::string OperatorName(const std::string& given) const {
    return given.empty() ? caller.name : given;
  }
  // Whether a list may show the caller this topic and group, either of which may be empty.
  bool MayList(absl::string_view topic, absl::string_view group) const {
    return Rights(caller.principal).Cover(v1::Grant::MONITOR, topic, group);
  }

  SessionId session{};
  Session& caller;
  v1::Reply reply;
  // See Effect.
  std::vector<Extent> to_load;
  // What an operator's command has acted on, where its request does not tell: the first, and how
  // many.
  std::vector<std::string> audit_targets;
  std::size_t audited_count = 0;
  // The reply is left for later.
  bool deferred = false;
  // See Effect.
  std::shared_ptr<const Filter> filter;
  std::optional<LeaseTerms> leases;
};

class Sessions {
 public:
  explicit Sessions(Journal& journal) : journal_(journal) {}

  void Open(SessionId id, std::string name, Principal principal);
  void Close(SessionId id);
  bool IsOpen(SessionId id) const { return open_.contains(id); }
  // The result holds until a session is opened.
  Session& Get(SessionId id) { return open_.at(id); }
  const Session& Get(SessionId id) const { return open_.at(id); }

  // The stream that the producer registered on last, while that is open.
  std::optional<SessionId> StreamOf(ProducerId producer) const;
  void Link(ProducerId producer, SessionId stream) { streams_[producer] = stream; }
  void Unlink(ProducerId producer) { streams_.erase(producer); }

  Call StartCall(SessionId id, std::uint64_t request_id);
  // Sends the call's reply, or the refusal in its place.
  void Answer(Call&& call, Refusal refusal);
  void Emit(Effect&& effect);
  // Refuses what would send message bodies to a client that is behind with reading them.
  Refusal CheckNotCongested(SessionId id) const;

  // A congested session gets no more messages, so a client that never reads costs bounded memory.
  bool IsCongested(SessionId id) const {
    const std::size_t own = Get(id).unsent_bytes;
    return own >= limits::kUnsentBytesPerSession || IsFull() || (own > 0 && IsCrowded());
  }
  // Even if others have congested it.
  bool HasRoomForSmallReply(SessionId id) const {
    return Get(id).unsent_bytes == 0 &&
           unsent_bytes_ < limits::kUnsentBytes + limits::kUnsentSmallBytes;
  }
  // Its commands are to wait as well, since each would add a reply.
  bool IsClogged(SessionId id) const {
    return Get(id).unsent_bytes >=
           (IsFull() ? limits::kSmallReply : 2 * limits::kUnsentBytesPerSession);
  }

  void Discharge(SessionId id, std::size_t bytes) {
    if (IsCongested(id) || IsCrowded()) ++reliefs_;
    Get(id).unsent_bytes -= bytes;
    unsent_bytes_ -= bytes;
  }
  // Grows whenever congestion may have ended anywhere.
  std::uint64_t reliefs() const { return reliefs_; }

 private:
  // From here on only clients that have read everything are served, so the slow cannot starve them.
  bool IsCrowded() const { return unsent_bytes_ >= limits::kUnsentBytes / 4; }
  bool IsFull() const { return unsent_bytes_ >= limits::kUnsentBytes; }

  Journal& journal_;
  absl::flat_hash_map<SessionId, Session> open_;
  absl::flat_hash_map<ProducerId, SessionId> streams_;
  std::size_t unsent_bytes_ = 0;
  std::uint64_t reliefs_ = 0;
};

}  // namespace escrow::core
