// How a branch changes and ends, whoever brings that about.
#pragma once

#include <optional>
#include <string>

#include "broker/core/base/xa_codes.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/writer.h"

namespace escrow::core {

// See records::Branched.
struct CallId {
  TransactionId id;
  std::uint64_t hash = 0;
};

class BranchOutcomes {
 public:
  BranchOutcomes(const State& state, Writer& writer, const Moment& now, Decider& decider)
      : state_(state), writer_(writer), now_(now), decider_(decider) {}

  // For a call that has changed only the branch's transaction.
  void NoteCall(CallId call);
  // `call` is the XA call that this answers, if it is to be known again when repeated.
  void SaveBranch(const records::Branch& branch, std::optional<CallId> call = std::nullopt);
  void DropBranch(const v1::Xid& xid, std::optional<CallId> call = std::nullopt);

  // Decides the branch's transaction in its manager's place, and notes in `branch`, which is then
  // to be saved, that the manager is to be told `code`.
  Refusal Overrule(records::Branch& branch, const Verdict& verdict, xa::Code code);
  // Makes a branch that is not prepared rollback-only, in the broker's name.
  void MarkRollbackOnly(records::Branch branch, xa::Code code, std::string reason);
  // Records who has ended the reporting of an outcome. The branch is then to be dropped.
  void NoteForgotten(const records::Branch& branch, const std::string& by,
                     const std::string& reason);

 private:
  const State& state_;
  Writer& writer_;
  const Moment& now_;
  Decider& decider_;
};

absl::string_view WordFor(v1::BranchState state);
v1::Error RefuseUnknownBranch(absl::string_view name);

}  // namespace escrow::core
