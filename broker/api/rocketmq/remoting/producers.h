// A connection's producer groups, and the checks that it gets for them.
#pragma once

#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/api/rocketmq/common/checker.h"
#include "broker/api/rocketmq/remoting/session.h"

namespace escrow::api::rocketmq::remoting {

// The core has to know whether a rollback comes from the half's sender, but a decision names no
// client, and may come over another connection. So the half's reply and each check carry the
// client's identity in the place of RocketMQ's log position, which every decision echoes.
class Producers {
 public:
  explicit Producers(Session& session) : session_(session) {}
  Producers(const Producers&) = delete;
  Producers& operator=(const Producers&) = delete;
  ~Producers() { Clear(); }

  // The core's name. No topic begins with '%', so it is never that of a gRPC client's group.
  std::string NativeGroup(absl::string_view group) const;
  std::uint64_t identity() const { return session_.caller().IdentityHash(); }
  void SetClientId(const std::string& client_id);

  // Makes the client one of those who are asked about the group's halves.
  void Add(absl::string_view group);
  void Remove(absl::string_view group);
  void Clear();

  void OnPrepared(const std::string& transaction_id, std::uint64_t sender);
  void AnswerUnknown(absl::string_view group, const std::string& transaction_id,
                     absl::string_view detail);
  // Repeats the decision until the core has taken or refused it.
  void Decide(const Header& request, v1::DecideRequest decision);

 private:
  bool SendCheck(const std::string& group, v1::Check& check, SessionId checker,
                 std::size_t charged_bytes);

  Session& session_;
  // By the client's name for the group.
  std::map<std::string, Checker, std::less<>> checkers_;
  // A client's first halves may come before its id does. These are undecided, and each has the
  // identity that it was sent under.
  absl::flat_hash_map<std::string, std::uint64_t> early_halves_;
  bool has_client_id_ = false;
};

}  // namespace escrow::api::rocketmq::remoting
