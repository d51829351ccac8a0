// One page of a trace: the messages that it is given, as far as the caller may see them.
#pragma once

#include <map>
#include <optional>

#include "broker/core/admin/transactions.h"
#include "broker/core/trace/owed.h"
#include "broker/core/trace/whereabouts.h"

namespace escrow::core {

// What a trace looks at.
struct TraceSources {
  const State& state;
  History& history;
  const Moment& now;
  TransactionViews& transaction_views;
  const OwedMessages& owed;
};

class TracePage {
 public:
  // With `group`, it leaves out the others.
  TracePage(const TraceSources& sources, const std::string& group, Call& call)
      : sources_(sources), group_(group), call_(call) {}

  bool MaySee(TransactionId id, Right right = v1::Grant::INSPECT);
  bool is_full() const { return messages_ >= kMessages || lookups_.HasDoneShare(); }

  // Both are for what the caller may see, and add nothing that the broker does not know.
  void Add(MessageId id);
  // For one that has no message.
  void Add(TransactionId id);

  Lookups& lookups() { return lookups_; }
  // The first failure, after which the page is void.
  Refusal failure() const;

 private:
  static constexpr int kMessages = 20;
  static constexpr std::size_t kGroups = 100;

  // Without messages. Its state is unset if it is not known.
  const v1::TransactionTrace& Describe(TransactionId id);
  v1::TransactionTrace& Open(TransactionId id);
  std::string Explain(const Whereabouts& message, const v1::TransactionInfo& transaction);
  void AddGroups(const Whereabouts& message, v1::MessageTrace& trace);

  const TraceSources& sources_;
  const std::string& group_;
  Call& call_;
  const Rights rights_{call_.caller.principal};
  v1::TraceResponse& response_ = *call_.reply.mutable_trace();
  Lookups lookups_{sources_.state, sources_.history};
  std::map<std::pair<TransactionId, Right>, bool> is_visible_;
  std::map<TransactionId, v1::TransactionTrace> described_;
  int messages_ = 0;
  Refusal failure_;
};

}  // namespace escrow::core
