#include "broker/core/commands.h"

#include "broker/core/admin/audit.h"
#include "broker/core/admin/conflicts.h"
#include "broker/core/admin/findings.h"
#include "broker/core/admin/groups.h"
#include "broker/core/admin/remove.h"
#include "broker/core/admin/search.h"
#include "broker/core/delivery/dead_letters.h"
#include "broker/core/delivery/read.h"
#include "broker/core/rules.h"
#include "broker/core/trace/trace.h"
#include "common/utf8.h"

namespace escrow::core {

namespace {

Refusal Register(Rules& rules, const v1::RegisterRequest& request, Call& call) {
  const std::optional<SessionId> previous = rules.registry.FindPredecessor(request);
  ESCROW_RETURN_IF_REFUSED(rules.registry.Register(request, call));
  // Or a fenced instance would take the messages that have just been given back.
  if (previous && previous != call.session) rules.polls.EndWaits(*previous);
  rules.checks.OnRegistered(call.session, request);
  return kAccepted;
}

Refusal Prepare(Rules& rules, v1::PrepareRequest& request, Call& call) {
  rules.answers.OnPrepare(request);
  return rules.sender.Prepare(request, call);
}

Refusal Nack(Rules& rules, v1::NackRequest& request, Call& call) {
  // The disk's reserve has room for every message's nack, but not for its reason.
  if (rules.pressure.disk_room != DiskRoom::kEnough) request.clear_reason();
  if (request.reason().size() > limits::kNackReason) {
    request.set_reason(TruncateUtf8(request.reason(), limits::kNackReason));
  }
  return rules.leases.Nack(request, call);
}

Refusal Replay(Rules& rules, const v1::ReadRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(
      Read(rules.state, rules.history, rules.now, rules.sessions, request, call));
  const Topic& topic = *rules.state.topics.Find(request.topic());
  if (request.with_deaths() && topic.has_dead_letters()) AddDeaths(rules.history, topic, call);
  return kAccepted;
}

Refusal Cancel(Rules& rules, const v1::CancelRequest& request, Call& call) {
  rules.queue_pulls.EndWaits(call.session, request.request_id());
  rules.members.EndWaits(call.session, request.request_id());
  rules.polls.EndWaits(call.session, request.request_id());
  call.reply.mutable_cancel();
  return kAccepted;
}

Refusal GetStatus(Rules& rules, const v1::GetStatusRequest& request, Call& call) {
  v1::GetStatusResponse& status = *call.reply.mutable_get_status();
  rules.storage.Describe(status);
  if (!request.with_findings()) return kAccepted;
  AddFindings({rules.state, rules.history, rules.now, rules.timers, rules.checkers,
               rules.wait_reasons, rules.backlogs},
              Rights(call.caller.principal), request, status);
  return kAccepted;
}

Refusal ReadLog(Storage& storage, const v1::ReadLogRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(storage.ReadLog(call.session, request, call.reply));
  call.deferred = true;
  return kAccepted;
}

Refusal RefuseOutsideCluster(Rules& /*rules*/, v1::Command& /*command*/, Call& /*call*/) {
  return Refuse(v1::Error::UNSUPPORTED, "this broker is not a node of a cluster");
}

constexpr CommandSpec kUnknownCommand{
    .right = [](Authorizer& key, v1::Command& /*command*/) { return key.DenyUnknownCommand(); },
    .handler = [](Rules& /*rules*/, v1::Command& /*command*/, Call& /*call*/) -> Refusal {
      return Refuse(v1::Error::UNSUPPORTED,
                    "the command is empty, or newer than this broker; upgrade the broker");
    }};

}  // namespace

// The rows of the table. In them, `request` is the command's `field`, and the other names are as in
// CommandSpec.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ESCROW_ROW(kind, ...)                        \
  case v1::Command::kind: {                          \
    static constexpr CommandSpec kSpec{__VA_ARGS__}; \
    return kSpec;                                    \
  }
#define ESCROW_COLUMNS(field, disk_use, right, handler)                   \
  []([[maybe_unused]] Authorizer& key, v1::Command& command) -> Refusal { \
    [[maybe_unused]] auto& request = *command.mutable_##field();          \
    return right;                                                         \
  },                                                                      \
      [](Rules& rules, v1::Command& command, Call& call) -> Refusal {     \
        [[maybe_unused]] auto& request = *command.mutable_##field();      \
        return handler;                                                   \
      },                                                                  \
      DiskUse::disk_use
#define ESCROW_COMMAND(kind, field, disk_use, right, handler) \
  ESCROW_ROW(kind, ESCROW_COLUMNS(field, disk_use, right, handler))
#define ESCROW_AUDITED_COMMAND(kind, field, disk_use, audit, right, handler)                    \
  ESCROW_ROW(kind, ESCROW_COLUMNS(field, disk_use, right, handler),                             \
             [](const v1::Command& command,                                                     \
                [[maybe_unused]] const Principal& principal) -> std::optional<v1::AuditEntry> { \
               const auto& request = command.field();                                           \
               return audit;                                                                    \
             })
#define ESCROW_NODE_COMMAND(kind, needed)                                  \
  ESCROW_ROW(                                                              \
      kind, .right = [](Authorizer& key, v1::Command&) { return needed; }, \
      .handler = RefuseOutsideCluster,                                     \
      .right_at_node = [](const AccessKey& key) { return needed; })
// NOLINTEND(bugprone-macro-parentheses)

// A command without a row does not compile, and every row has a right.
#pragma GCC diagnostic error "-Wswitch"
const CommandSpec& SpecOf(const v1::Command& any) {  // NOLINT(readability-function-size)
  using v1::Grant;
  // clang-format off
  switch (any.request_case()) {
    // Producers.
    ESCROW_COMMAND(kRegisterProducer, register_producer, kWrites,
        key.OwnGroup(request.group()),
        Register(rules, request, call));
    ESCROW_COMMAND(kSend, send, kNothing,
        key.MaySend(request),
        rules.sender.Send(request, call));
    ESCROW_COMMAND(kPrepare, prepare, kNothing,
        key.MayPrepare(request),
        Prepare(rules, request, call));
    ESCROW_COMMAND(kStage, stage, kWrites,
        key.MayAdd(request),
        rules.stager.Stage(request, call));
    ESCROW_COMMAND(kDecide, decide, kWrites,
        key.OwnTransaction(request.id()),
        rules.answers.Decide(request, call));
    ESCROW_COMMAND(kAnswer, answer, kWrites,
        key.OwnTransaction(request.id()),
        rules.answers.Answer(request, call));
    ESCROW_COMMAND(kFindUndecided, find_undecided, kNothing,
        key.KeepOwnIds(request),
        FindUndecided(rules.state, request, call));
    ESCROW_COMMAND(kXa, xa, kWrites,
        key.MayCallXa(request),
        rules.xa_calls.CallXa(request, call));
    ESCROW_COMMAND(kXaWork, xa_work, kWrites,
        key.MayAdd(request),
        rules.xa_calls.WorkInBranch(request, call));
    ESCROW_AUDITED_COMMAND(kRecall, recall, kWrites, DescribeRecall(request, principal),
        key.MayRecall(request.message_id()),
        rules.releaser.Recall(request, call));

    // Consumers. A cancel reaches only the pulls of its own session.
    ESCROW_COMMAND(kPull, pull, kWrites,
        key.MayConsume(request.topic(), request.group()),
        rules.polls.Pull(request, call));
    ESCROW_COMMAND(kCancel, cancel, kNothing,
        kAccepted,
        Cancel(rules, request, call));
    ESCROW_COMMAND(kAck, ack, kWrites,
        key.OwnReceipts(request.receipts()),
        rules.leases.Ack(request, call));
    ESCROW_COMMAND(kNack, nack, kWrites,
        key.OwnReceipts(request.receipts()),
        Nack(rules, request, call));
    ESCROW_COMMAND(kExtend, extend, kNothing,
        key.OwnReceipts(request.receipts()),
        rules.leases.Extend(request, call));
    ESCROW_COMMAND(kAttach, attach, kNothing,
        key.MayAttach(request),
        rules.attacher.Attach(request, call));
    ESCROW_COMMAND(kDetach, detach, kFreesSpace,
        key.MayConsume(request.topic(), request.group()),
        rules.attacher.Detach(request, call));
    ESCROW_COMMAND(kRead, read, kNothing,
        key.MayReplay(request),
        Replay(rules, request, call));

    // Consumers that read by queue.
    ESCROW_COMMAND(kPullQueue, pull_queue, kWrites,
        key.MayConsume(request.topic(), request.group()),
        rules.queue_pulls.Pull(request, call));
    ESCROW_COMMAND(kQueueOffsets, queue_offsets, kWrites,
        key.MayConsume(request.topic(), request.group()),
        rules.queue_offsets.Commit(request, call));
    ESCROW_COMMAND(kLockQueues, lock_queues, kWrites,
        key.MayConsume(request.topic(), request.group()),
        rules.queue_offsets.Lock(request, call));
    ESCROW_COMMAND(kJoinGroup, join_group, kNothing,
        key.Need(Grant::CONSUME, "", request.group()),
        rules.members.Join(request, call));
    ESCROW_COMMAND(kSendBack, send_back, kWrites,
        key.MaySendBack(request),
        rules.retry_topics.SendBack(request, call));
    ESCROW_COMMAND(kGetQueues, get_queues, kNothing,
        key.MaySeeQueues(request),
        rules.queue_offsets.GetQueues(request, call));

    // Operators who look. Lists are cut down to what the key may see; see access/conceal.h.
    ESCROW_COMMAND(kGetStatus, get_status, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        GetStatus(rules, request, call));
    ESCROW_COMMAND(kListTransactions, list_transactions, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        rules.transaction_views.ListTransactions(request, call));
    ESCROW_COMMAND(kCountTransactions, count_transactions, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        rules.wait_reasons.CountTransactions(request, call));
    ESCROW_COMMAND(kGetTransaction, get_transaction, kNothing,
        key.MayInspect(request.id()),
        rules.transaction_views.GetTransaction(request, call));
    ESCROW_COMMAND(kFindTransactions, find_transactions, kNothing,
        key.MaySearch(request),
        FindTransactions(rules.history, rules.transaction_views, request, call));
    ESCROW_COMMAND(kTrace, trace, kNothing,
        key.Need(Grant::INSPECT, request.ordered_topic(), request.group()),
        Trace({rules.state, rules.history, rules.now, rules.transaction_views, rules.owed},
              request, call));
    ESCROW_COMMAND(kListConflicts, list_conflicts, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        ListConflicts(rules.history, rules.transaction_views, request, call));
    ESCROW_COMMAND(kListProducerGroups, list_producer_groups, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        rules.producer_group_admin.ListProducerGroups(request, call));
    ESCROW_COMMAND(kListBranches, list_branches, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        rules.branch_admin.ListBranches(request, call));
    ESCROW_COMMAND(kGetBranch, get_branch, kNothing,
        key.NeedForBranch(Grant::MONITOR, request.name()),
        rules.branch_admin.GetBranch(request, call));
    ESCROW_COMMAND(kListTopics, list_topics, kNothing,
        key.Need(Grant::MONITOR, "", ""),
        rules.topic_admin.ListTopics(request, call));
    ESCROW_COMMAND(kGetTopic, get_topic, kNothing,
        key.MayKnowTopic(request.name()),
        rules.topic_admin.GetTopic(request, call));
    ESCROW_COMMAND(kListGroups, list_groups, kNothing,
        key.Need(Grant::MONITOR, "", request.group()),
        rules.topic_admin.ListGroups(request, call));
    ESCROW_COMMAND(kReadHiddenTopic, read_hidden_topic, kNothing,
        key.NeedEverything(Grant::INSPECT),
        ReadHiddenTopic(rules.state, rules.history, rules.sessions, request, call));
    ESCROW_COMMAND(kListAudit, list_audit, kNothing,
        key.NeedEverything(Grant::INSPECT),
        ListAudit(rules.state, request, call));
    ESCROW_COMMAND(kReadLog, read_log, kNothing,
        key.NeedEverything(Grant::ADMINISTER),
        ReadLog(rules.storage, request, call));

    // Operators who change something.
    ESCROW_AUDITED_COMMAND(kForceDecision, force_decision, kWrites, DescribeAction(request),
        key.NeedForTransaction(Grant::ADMINISTER, request.id()),
        rules.decider.ForceDecision(request, call));
    ESCROW_AUDITED_COMMAND(kCheckNow, check_now, kWrites, DescribeAction(request),
        key.NeedForTransaction(Grant::ADMINISTER, request.id()),
        rules.checks.CheckNow(request, call));
    ESCROW_AUDITED_COMMAND(kResend, resend, kWrites, DescribeAction(request),
        key.NeedForTransaction(Grant::ADMINISTER, request.id()),
        Resend(rules.state, rules.writer, rules.history, rules.sender, request, call));
    ESCROW_AUDITED_COMMAND(kDismissConflict, dismiss_conflict, kWrites, DescribeAction(request),
        key.NeedForTransaction(Grant::ADMINISTER, request.id()),
        DismissConflict(rules.writer, rules.history, request, call));
    ESCROW_AUDITED_COMMAND(kForceBranch, force_branch, kWrites, DescribeAction(request),
        key.NeedForBranch(Grant::ADMINISTER, request.name()),
        rules.branch_admin.ForceBranch(request, call));
    ESCROW_AUDITED_COMMAND(kConfigureProducerGroup, configure_producer_group, kWrites, DescribeAction(request),
        key.Need(Grant::ADMINISTER, "", request.group()),
        rules.producer_group_admin.ConfigureProducerGroup(request, call));
    ESCROW_AUDITED_COMMAND(kCreateTopic, create_topic, kWrites, DescribeAction(request),
        key.Need(Grant::ADMINISTER, request.name(), ""),
        rules.topic_admin.CreateTopic(request, call));
    ESCROW_AUDITED_COMMAND(kDeleteTopic, delete_topic, kFreesSpace, DescribeAction(request),
        key.MayDeleteTopic(request.name()),
        DeleteTopic(rules.state, rules.writer, rules.reaper, request, call));
    ESCROW_AUDITED_COMMAND(kCreateGroup, create_group, kWrites, DescribeAction(request),
        key.MayAdministerGroup(request.group(), request.topic()),
        rules.subscriber.CreateGroup(request, call));
    ESCROW_AUDITED_COMMAND(kConfigureGroup, configure_group, kFreesSpace, DescribeAction(request),
        key.MayConfigureGroup(request),
        ConfigureGroup(rules.state, rules.writer, rules.config, rules.timers, request, call));
    ESCROW_AUDITED_COMMAND(kSeekGroup, seek_group, kFreesSpace, DescribeAction(request),
        key.MayAdministerGroup(request.group(), request.topic()),
        SeekGroup(rules.state, rules.writer, rules.history, rules.polls, request, call));
    ESCROW_AUDITED_COMMAND(kDeleteGroup, delete_group, kFreesSpace, DescribeAction(request),
        key.MayAdministerGroup(request.group(), request.topic()),
        DeleteGroup(rules.state, rules.writer, rules.reaper, request, call));
    ESCROW_AUDITED_COMMAND(kForgetFilter, forget_filter, kWrites, DescribeAction(request),
        key.MayAdministerGroup(request.group(), request.topic()),
        ForgetFilter(rules.state, rules.writer, rules.timers, rules.polls, rules.queue_pulls,
                     request, call));
    ESCROW_AUDITED_COMMAND(kRedrive, redrive, kWrites, DescribeAction(request),
        key.MayAdministerGroup(request.group(), ""),
        rules.redriver.Redrive(request, call));
    ESCROW_AUDITED_COMMAND(kSetPause, set_pause, kWrites, DescribeAction(request),
        key.NeedEverything(Grant::ADMINISTER),
        SetPause(rules.state, rules.writer, rules.polls, request, call));

    // A cluster.
    ESCROW_NODE_COMMAND(kGetCluster, key.Need(Grant::MONITOR, "", ""));
    ESCROW_NODE_COMMAND(kInitCluster, key.NeedEverything(Grant::ADMINISTER));
    ESCROW_NODE_COMMAND(kTransferLeadership, key.NeedEverything(Grant::ADMINISTER));
    ESCROW_NODE_COMMAND(kRemoveNode, key.NeedEverything(Grant::ADMINISTER));

    case v1::Command::REQUEST_NOT_SET: break;
  }
  // clang-format on
  return kUnknownCommand;
}

Refusal AuthorizeAtNode(const Principal& principal, const v1::Command& command) {
  if (principal == nullptr) return kAccepted;
  const AccessKey key(principal);
  ESCROW_RETURN_IF_REFUSED(key.CheckNotRevoked());
  return SpecOf(command).right_at_node(key);
}

}  // namespace escrow::core
