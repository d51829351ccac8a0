// Whether an access key has a right; commands.cc says which right each command takes.
//
// A denial repeats only what the request has named. An id that is hidden from the key gets the same
// refusal as one that does not exist. What is malformed is let through, to be refused in the
// command's own words.
#pragma once

#include <string>

#include "broker/core/access/rights.h"
#include "broker/core/base/validation.h"
#include "broker/core/ports.h"
#include "broker/core/state/state.h"

namespace escrow::core {

// The rights that follow from names alone. The principal is not null.
class AccessKey {
 public:
  explicit AccessKey(const Principal& principal) : principal_(*principal), rights_(principal) {}

  Refusal CheckNotRevoked() const;
  Refusal DenyUnknownCommand() const;
  // An empty name stands for none.
  Refusal Need(Right right, absl::string_view topic, absl::string_view group) const;
  Refusal NeedEverything(Right right) const;
  Refusal OwnGroup(const std::string& group) const;
  Refusal MayProduce(const Messages& messages) const;

  // RocketMQ's clients ask for a topic's route before they use it.
  Refusal MayKnowTopic(const std::string& topic) const;

 protected:
  const v1::Principal& principal() const { return principal_; }
  const Rights& rights() const { return rights_; }
  Refusal Lacks(Right right, absl::string_view object) const;
  Refusal DenyGroupless() const;
  Refusal DenyForeign(absl::string_view id) const;
  Refusal RefuseUnseen(absl::string_view id,
                       v1::Error::Code code = v1::Error::TRANSACTION_NOT_FOUND) const;
  Refusal Deny(const auto&... predicate) const;

 private:
  const v1::Principal& principal_;
  const Rights rights_;
};

// The rights that depend on whose a transaction, a branch or a receipt is.
class Authorizer : public AccessKey {
 public:
  Authorizer(const State& state, History& history, const Principal& principal)
      : AccessKey(principal), state_(state), history_(history) {}

  Refusal MaySend(const v1::SendRequest& request);
  Refusal MayAdd(const v1::StageRequest& request);
  Refusal MayAdd(const v1::XaWorkRequest& request);
  Refusal MayConsume(const std::string& topic, const std::string& group) const;
  Refusal MayReplay(const v1::ReadRequest& request) const;
  // A sender may declare the group of a queue, unless that would make others keep their messages.
  Refusal MayAttach(const v1::AttachRequest& request) const;
  Refusal MaySendBack(const v1::SendBackRequest& request) const;
  Refusal MaySeeQueues(const v1::GetQueuesRequest& request) const;
  Refusal MayCallXa(const v1::XaRequest& request);
  Refusal MaySearch(v1::FindTransactionsRequest& request) const;
  Refusal MayInspect(absl::string_view message_id);
  // `if_not` is the code that the command has for an unknown id, on which clients act.
  Refusal OwnTransaction(absl::string_view text,
                         v1::Error::Code if_not = v1::Error::TRANSACTION_NOT_FOUND);
  // A guard prunes the rows of the ids that are not listed, so the id of another group's producer
  // is refused and not passed over. An id that the broker made is in no guard's table.
  Refusal KeepOwnIds(v1::FindUndecidedRequest& request);
  Refusal OwnBranch(const v1::Xid& xid) const;
  Refusal OwnReceipts(const Receipts& receipts);
  Refusal MayPrepare(const v1::PrepareRequest& request);
  // Its sender may, and so may an operator.
  Refusal MayRecall(absl::string_view message_id);
  Refusal MayDeleteTopic(const std::string& name);
  // Without a topic, the command reaches all that the group reads.
  Refusal MayAdministerGroup(const std::string& group, const std::string& topic) const;
  // With no settings it only reads them, as RocketMQ's consumers do.
  Refusal MayConfigureGroup(const v1::ConfigureGroupRequest& request) const;
  Refusal NeedForTransaction(Right right, absl::string_view text);
  Refusal NeedForBranch(Right right, const std::string& name);

 private:
  Refusal MayStage(const auto& request);
  // A retry topic has the messages of all that its group reads.
  Refusal NeedForRetries(Right right, absl::string_view topic) const;
  // Whether this key has made it. One that has ended has nothing to show.
  bool MayReadTemporary(const std::string& topic) const;
  const std::string* FindGroupInMemory(TransactionId id);

  const State& state_;
  History& history_;
};

}  // namespace escrow::core
