#include "tests/sim/model/model.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

namespace escrow::sim {
namespace {

using v1::Command;

// How long the broker may take to notice that the disk has filled.
constexpr Millis kDiskNoticeTime = 100ms;
// As docs/retention.md gives it.
constexpr int kWritesBeforeRationing = 128;

// The transaction or send that a command is about, and the outcome that it asks for.
struct Subject {
  std::string id;
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
};

Subject SubjectOf(const Command& command) {
  switch (command.request_case()) {
    case Command::kSend:
      return {command.send().id() + command.send().retry_key()};
    case Command::kPrepare:
      return {command.prepare().id()};
    case Command::kDecide:
      return {command.decide().id(), command.decide().outcome()};
    case Command::kStage:
      return {command.stage().id(), command.stage().then() == v1::StageRequest::COMMIT
                                        ? v1::OUTCOME_COMMIT
                                        : v1::OUTCOME_UNSPECIFIED};
    case Command::kAnswer:
      return {command.answer().id(), command.answer().outcome()};
    case Command::kForceDecision:
      return {command.force_decision().id(), command.force_decision().outcome()};
    case Command::kGetTransaction:
      return {command.get_transaction().id()};
    case Command::kRecall:
      return {command.recall().message_id()};
    case Command::kCheckNow:
      return {command.check_now().id()};
    case Command::kDismissConflict:
      return {command.dismiss_conflict().id()};
    default:
      return {};
  }
}

bool IsFollowed(const v1::SendRequest& request) {
  return !request.messages().empty() && request.messages(0).topic() != kScratchTopic &&
         !Owners::IsVisited(request.messages(0).topic());
}

// The simulated clients make no mistakes, so any other refusal is the broker's.
bool MayBeRefused(const Command& command, v1::Error::Code code) {
  const bool starts_work =
      command.has_send() || command.has_prepare() || !command.stage().messages().empty();
  // Its transaction may have been forgotten, or have no message left to send.
  if (command.has_resend()) return code != v1::Error::CONFLICT && code != v1::Error::DAMAGED;
  switch (code) {
    case v1::Error::STORAGE_FULL:  // A pull may have to create its topic.
      return starts_work || command.has_pull();
    case v1::Error::RETRY_LATER:
      return starts_work || command.has_pull() || command.has_read_log();
    case v1::Error::LIMIT_REACHED:
      return command.has_prepare() || (command.has_stage() && command.stage().staged_before() == 0);
    case v1::Error::FENCED:
      return command.has_stage() || command.has_pull() || command.has_register_producer();
    case v1::Error::LEASE_LOST:
      return !command.stage().receipts().empty();
    case v1::Error::INCOMPLETE:
      return command.has_force_decision() || command.has_check_now() ||
             command.prepare().has_from_outbox();
    case v1::Error::TOO_LATE:
    case v1::Error::INVALID_ARGUMENT:  // The operator recalls at random.
      return command.has_recall();
    case v1::Error::STALE_ID:
      return starts_work || command.has_stage();
    case v1::Error::CONFLICT:
    case v1::Error::TRANSACTION_NOT_FOUND:
      return !command.has_send() && !SubjectOf(command).id.empty();
    case v1::Error::TOPIC_NOT_FOUND:
      return command.has_read() || command.has_delete_topic();
    case v1::Error::GROUP_NOT_FOUND:
    case v1::Error::IN_USE:
      return command.has_seek_group() || command.has_delete_group() || command.has_forget_filter();
    case v1::Error::INVALID_FILTER:
      return command.has_forget_filter();
    default:
      return false;
  }
}

}  // namespace

void Model::OnStart() {
  started_ = ++now_;
  groups_.OnStart();
  queues_.OnStart();
  // In a cluster, commands wait for the next leader, and the last one's replies may be under way.
  if (!world_.scenario.is_cluster()) unanswered_.clear();
}

void Model::OnFreeBytes(std::uint64_t free_bytes) {
  world_.disk_was_tight |= free_bytes < 2 * world_.scenario.broker.retention.disk_reserve;
  // In a cluster, a short disk may be of a node that is not in sync.
  if (world_.scenario.is_cluster() || free_bytes >= world_.scenario.broker.retention.disk_reserve) {
    disk_short_since_.reset();
  } else if (!disk_short_since_) {
    disk_short_since_ = world_.now();
  }
}

void Model::Note(SessionId session, absl::string_view direction,
                 const google::protobuf::Message& message) {
  ++now_;
  message.SerializeToString(&serialized_);
  world_.Digest(serialized_);
  if (!world_.is_tracing()) return;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetTruncateStringFieldLongerThan(100);
  std::string text;
  printer.PrintToString(message, &text);
  world_.Trace("client", core::Raw(session), direction, text);
}

void Model::OnCommand(SessionId session, const Command& command) {
  Note(session, " -> ", command);
  owners_.OnCommand(command);
  bool is_new_work = false;
  if (IsFollowed(command.send())) is_new_work = ledger_.OnSend(command.send());
  if (command.has_resend()) ledger_.OnSend(ledger_.ResendOf(command.resend().id()));
  if (command.has_prepare()) is_new_work = ledger_.OnPrepare(command.prepare());
  if (command.prepare().has_from_outbox()) {
    const std::string& id = command.prepare().id();
    group_of_producer_.emplace(id.substr(0, id.find('-')), command.prepare().group());
  }
  if (const Work* grown = command.has_stage() ? ledger_.OnStage(command.stage()) : nullptr) {
    groups_.OnStaged(command.stage(), *grown);
    is_new_work = !command.stage().messages().empty();
  }
  if (Branches::Judges(command)) is_new_work = branches_.OnCommand(command);
  Queues::Judges(command) ? queues_.OnCommand(command) : groups_.OnCommand(command);
  if (command.has_recall()) ledger_.releases().OnRecallAsked(command.recall().message_id());
  if (command.has_set_pause()) {
    last_pause_command_ = now_;
    delivery_paused_ = kNotYet;
  }
  if (command.has_register_producer()) {
    const auto& guards = command.register_producer().scope().guards();
    if (registrations_.contains(session)) world_.Count("guard attached later");
    registrations_[session] = {
        command.register_producer().group(), started_, {guards.begin(), guards.end()}};
  }
  const Subject subject = SubjectOf(command);
  if (command.decide().client() != 0 && subject.outcome == v1::OUTCOME_ROLLBACK) {
    ledger_.OnKeylessRollback(subject.id, command.decide().client());
  } else if (!branches_.Owns(subject.id)) {
    // A branch is decided only by its own commands.
    ledger_.OnDecisionAsked(subject.id, subject.outcome, command.has_force_decision());
  }
  if (RollsBackNothing(command, now_)) ++rollbacks_of_nothing_;

  const bool disk_is_short =
      disk_short_since_ && world_.now() - *disk_short_since_ > kDiskNoticeTime;
  unanswered_[{session, command.request_id()}] = {command, now_, is_new_work && disk_is_short,
                                                  world_.clock_travel()};
}

bool Model::OnTurnedAway(SessionId session, const v1::Reply& reply) {
  const auto execution = unanswered_.find({session, reply.request_id()});
  if (execution == unanswered_.end()) return true;
  const Command& command = execution->second.command;
  if (reply.error().code() == v1::Error::RETRY_LATER) world_.Count("command turned away");
  if (command.has_send() || command.has_prepare()) return true;
  Note(session, " <- ", reply);
  world_.Require(reply.error().code() == v1::Error::RETRY_LATER ||
                     command.has_transfer_leadership() || command.has_remove_node() ||
                     command.has_init_cluster(),
                 "a node has answered ", command, " itself");
  groups_.OnAnswered(execution->second);
  queues_.OnAnswered(execution->second);
  unanswered_.erase(execution);
  return false;
}

void Model::On(SessionId session, const v1::Reply& reply) {
  Note(session, " <- ", reply);
  const auto execution = unanswered_.extract({session, reply.request_id()});
  if (execution.empty()) return world_.Fail("a reply to no command, or a second one");
  groups_.OnAnswered(execution.mapped());
  queues_.OnAnswered(execution.mapped());
  RequireInOrder(session, execution.mapped().command, reply);
  owners_.OnReply(session, execution.mapped(), reply);
  if (Owners::Judges(execution.mapped().command)) return;
  reply.has_error() ? OnRefused(execution.mapped(), reply.error())
                    : OnAccepted(session, execution.mapped(), reply);
  ledger_.OnDrainAnswered(execution.mapped().command.prepare(), reply.has_error());
}

void Model::On(SessionId session, const v1::Check& check) {
  Note(session, " <- check ", check);
  world_.Count("check");
  const std::string producer = check.id().substr(0, check.id().find('-'));
  world_.Require(group_of_producer_[producer] == registrations_[session].group,
                 "another producer group was asked about ", check.id());
  world_.Require(!branches_.Owns(check.id()), "XA: the branch of ", check.id(), " was checked");
  ledger_.OnChecked(check, registrations_[session].started);
  const std::string& guard = ledger_.works().at(check.id()).guard;
  world_.Require(guard.empty() || std::ranges::count(registrations_[session].guards, guard) > 0,
                 "a producer without its guard was asked about ", check.id());
}

void Model::OnAccepted(SessionId session, const Execution& execution, const v1::Reply& reply) {
  const auto& [command, asked, must_be_refused, travel] = execution;
  const auto [id, outcome] = SubjectOf(command);
  world_.Require(!must_be_refused, "promise 8: ", id, " was taken though the disk is short");
  world_.Require(static_cast<int>(reply.response_case()) == command.request_case(),
                 "a reply of the wrong kind");
  world_.Require(delivery_paused_ > asked ||
                     (reply.pull().deliveries().empty() && reply.pull_queue().deliveries().empty()),
                 "a delivery during a pause");
  if (Branches::Judges(command)) return branches_.OnAccepted(execution, reply);
  if (Queues::Judges(command)) return queues_.OnAccepted(execution, reply);
  switch (command.request_case()) {
    case Command::kRegisterProducer:
      group_of_producer_[reply.register_producer().producer_id()] = registrations_[session].group;
      if (!command.register_producer().transactional_id().empty())
        OnInstance(reply.register_producer().producer_id(), asked);
      return;
    case Command::kStage:
      return OnStaged(execution, reply.stage());
    case Command::kSend:
      if (IsFollowed(command.send())) ledger_.OnSent(command.send(), reply.send());
      return;
    case Command::kResend:
      world_.Count("resend");
      ledger_.OnOutcome(command.resend().id(), v1::OUTCOME_ROLLBACK);
      return ledger_.OnSent(ledger_.ResendOf(command.resend().id()), reply.resend().sent());
    case Command::kPrepare:
      if (command.prepare().has_from_outbox()) world_.Count("prepare from an outbox");
      return ledger_.OnState(id, reply.prepare().state(), asked);
    case Command::kDecide:
      if (disk_short_since_) world_.Count("decision on a short disk");
      if (reply.decide().unconfirmed()) return ledger_.OnUnconfirmed(command.decide(), asked);
      return ledger_.OnDecided(id, outcome, reply.decide(), asked);
    case Command::kForceDecision:
      world_.Count("forced decision");
      world_.Require(!branches_.Owns(id) || reply.force_decision().repeated(), "XA: ", id,
                     " was decided behind its manager's back");
      return ledger_.OnDecided(id, outcome, reply.force_decision(), asked);
    case Command::kAnswer:
      if (outcome != v1::OUTCOME_UNSPECIFIED) ledger_.OnOutcome(id, outcome);
      return;
    case Command::kGetTransaction:
      return ledger_.OnShown(reply.get_transaction(), asked);
    case Command::kDismissConflict:
      return ledger_.OnDismissed(id);
    case Command::kListTransactions:
      return ledger_.OnListed(reply.list_transactions(), asked);
    case Command::kPull:
      return groups_.OnPulled(execution, reply.pull());
    case Command::kAck:
      return groups_.OnAcked(command.ack(), reply.ack());
    case Command::kRecall:
      return ledger_.releases().OnRecalled(ledger_.works().at(id));
    case Command::kRedrive:
      return groups_.OnRedriven(command.redrive(), reply.redrive());
    case Command::kConfigureGroup:
      return groups_.OnConfigured(execution);
    case Command::kSeekGroup:
      return world_.Count("seek");
    case Command::kDeleteGroup:
      return world_.Count("deleted position");
    case Command::kForgetFilter:
      return world_.Count("forgotten filter");
    case Command::kTrace:
      return groups_.OnTraced(execution, reply.trace());
    case Command::kListGroups:
      return groups_.OnListed(reply.list_groups());
    case Command::kRead:
      ledger_.OnTopicEnd(command.read().topic(), reply.read().end_offset(), asked);
      return groups_.OnRead(command.read(), reply.read());
    case Command::kSetPause:
      if (reply.set_pause().pause().delivery()) OnPaused(asked);
      return;
    default:
      return;
  }
}

void Model::RequireInOrder(SessionId session, const Command& command, const v1::Reply& reply) {
  if (!command.has_after()) return;
  if (reply.error().code() == v1::Error::RETRY_LATER) {
    turned_away_.emplace(session, command.request_id());
  }
  if (!turned_away_.contains({session, command.after()})) return;
  world_.Count("send behind one that was turned away");
  world_.Require(reply.has_error(), command.send().id(), " overtook a send that was turned away");
}

bool Model::RollsBackNothing(const Command& command, Stamp asked) const {
  if (command.decide().outcome() != v1::OUTCOME_ROLLBACK) return false;
  return ledger_.works().at(command.decide().id()).arrived > asked;
}

void Model::OnPaused(Stamp asked) {
  // An earlier command that went to another node may have yet to reach the leader.
  const bool may_be_undone =
      world_.scenario.is_cluster() && std::ranges::any_of(unanswered_, [](const auto& entry) {
        const v1::SetPauseRequest& request = entry.second.command.set_pause();
        return request.has_delivery() && !request.delivery();
      });
  if (asked != last_pause_command_ || may_be_undone) return;
  world_.Count("pause");
  delivery_paused_ = now_;
}

void Model::OnInstance(const std::string& producer, Stamp asked) {
  // Nodes hold commands for the next leader, so those that overlap may be executed in any order.
  const Stamp registered = world_.scenario.is_cluster() ? now_ : asked;
  if (instances_.try_emplace(producer, Instance{.registered = registered}).second)
    OnLatestInstance(producer, asked);
}

void Model::OnLatestInstance(const std::string& producer, Stamp asked) {
  for (auto& [id, instance] : instances_) {
    if (id != producer && instance.registered < asked)
      instance.fenced = std::min(instance.fenced, now_);
  }
}

void Model::OnStaged(const Execution& execution, const v1::StageResponse& response) {
  const std::string& id = execution.command.stage().id();
  const std::string producer = id.substr(0, id.find('-'));
  const Stamp fenced = instances_[producer].fenced;
  // A client sends nothing new after its prepare.
  const bool is_repeat =
      response.decided().repeated() || ledger_.works().at(id).prepare_asked < fenced;
  world_.Require(is_repeat || fenced > execution.stamp, "a fenced producer added to ", id);
  // This settles the order of registrations that overlapped.
  if (!is_repeat) OnLatestInstance(producer, execution.stamp);
  if (response.state() != v1::TRANSACTION_STATE_COMMITTED)
    return ledger_.OnState(id, response.state(), execution.stamp);
  ledger_.OnDecided(id, v1::OUTCOME_COMMIT, response.decided(), execution.stamp);
}

void Model::OnRefused(const Execution& execution, const v1::Error& error) {
  world_.Count(v1::Error::Code_Name(error.code()));
  if (Branches::Judges(execution.command)) return branches_.OnRefused(execution, error);
  if (Queues::Judges(execution.command)) return queues_.OnRefused(execution, error);
  const auto [id, outcome] = SubjectOf(execution.command);
  // The operator's other commands do not take an undecided branch.
  if (error.code() == v1::Error::INVALID_ARGUMENT && branches_.Owns(id)) return;
  // It settles nothing, and so must not use up the reserve.
  if (error.code() == v1::Error::RETRY_LATER &&
      (world_.reserve_was_taken || world_.scenario.has_a_small_disk) &&
      rollbacks_of_nothing_ > kWritesBeforeRationing &&
      RollsBackNothing(execution.command, execution.stamp)) {
    return world_.Count("rationed rollback of nothing");
  }
  if (!MayBeRefused(execution.command, error.code())) {
    return world_.Fail(absl::StrCat("promise 8: ", execution.command.ShortDebugString(),
                                    " was refused: ", error.message()));
  }
  if (IsFollowed(execution.command.send()) || execution.command.has_prepare())
    ledger_.OnRefused(id, error);
  if (execution.command.prepare().has_from_outbox() && error.code() == v1::Error::STALE_ID) {
    world_.Require(ledger_.works().at(id).decidable_since.has_value(), "promise 6: ", id,
                   " is new, and is not taken from its outbox");
  }
  if (execution.command.has_read() && error.code() == v1::Error::TOPIC_NOT_FOUND)
    return ledger_.OnTopicEnd(execution.command.read().topic(), 0, execution.stamp);
  if (execution.command.has_dismiss_conflict())
    return ledger_.OnNothingToDismiss(id, execution.stamp);
  if (error.code() == v1::Error::CONFLICT) {
    ledger_.OnDecision(id, error.decision());
    // A stage that comes too late is no decision, so it is no conflict.
    if (outcome != v1::OUTCOME_UNSPECIFIED && !execution.command.has_stage())
      ledger_.OnConflict(id, outcome, error.decision(), execution.command.has_force_decision());
  } else if (error.code() == v1::Error::TRANSACTION_NOT_FOUND ||
             error.code() == v1::Error::STALE_ID) {
    // A recall names a message, which a transaction of acks alone does not have.
    const auto work = ledger_.works().find(id);
    if (execution.command.has_recall() && work != ledger_.works().end() &&
        work->second.operations && work->second.messages.empty())
      return;
    ledger_.OnUnknown(id, execution.stamp);
  }
}

}  // namespace escrow::sim
