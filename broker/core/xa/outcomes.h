// How a branch changes and ends, whoever brings that about.
#pragma once

#include <optional>
#include <string>

#include "broker/core/deciding.h"
#include "broker/core/xa_codes.h"

namespace escrow::core {

// See records::Branched.
struct CallId {
  TransactionId id;
  std::uint64_t hash = 0;
};

// For a call that has changed only the branch's transaction.
void NoteCall(Context& context, CallId call);
// `call` is the XA call that this answers, if it is to be known again when repeated.
void SaveBranch(Context& context, const records::Branch& branch,
                std::optional<CallId> call = std::nullopt);
void DropBranch(Context& context, const v1::Xid& xid, std::optional<CallId> call = std::nullopt);

// Decides the branch's transaction in its manager's place, and notes in `branch`, which is then to
// be saved, that the manager is to be told `code`.
Refusal Overrule(Context& context, records::Branch& branch, const Verdict& verdict, xa::Code code);
// Makes a branch that is not prepared rollback-only, in the broker's name.
void Doom(Context& context, records::Branch branch, xa::Code code, std::string reason);
// Records who has ended the reporting of an outcome. The branch is then to be dropped.
void NoteForgotten(Context& context, const records::Branch& branch, const std::string& by,
                   const std::string& reason);

}  // namespace escrow::core
