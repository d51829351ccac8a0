#include "broker/runtime/observe/event_log.h"

#include <glog/logging.h>

namespace escrow::runtime {
namespace {

void LogPause(const v1::Pause& pause) {
  const auto word = [](bool paused) { return paused ? "paused" : "running"; };
  LOG(WARNING) << "Check-backs are " << word(pause.checks()) << " and delivery is "
               << word(pause.delivery()) << ", by " << core::Quote(pause.by()) << ": "
               << core::Quote(pause.reason())
               << (pause.checks() || pause.delivery() ? "; `escrowctl resume` ends that" : "");
}

void LogLoss(const v1::records::Trimmed::Loss& loss, const core::State& state) {
  const core::Subscription& lost =
      state.subscriptions.Get(core::SubscriptionId{loss.subscription()});
  LOG(WARNING) << loss.count() << " messages of topic " << lost.topic->name
               << " expired before consumer group " << lost.group << " had acknowledged them";
}

void LogAction(const v1::AuditEntry& action) {
  LOG(INFO) << "Operator " << core::Quote(action.by())
            << (action.access_key().empty() ? "" : " with key ") << action.access_key() << ": "
            << action.action() << " " << core::Quote(action.targets(0))
            << (action.detail().empty() ? "" : ", ") << action.detail()
            << (action.reason().empty() ? "" : ", because " + core::Quote(action.reason()));
}

void LogOp(const v1::records::Record& record) {
  const v1::records::Op& op = record.op();
  const auto id = [&] { return core::IdOf(op.id()).ToString(); };
  // An outage brings these by the thousand, and the op topic has them all.
  if (op.has_parked() && op.parked().damage().empty()) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id()
                            << " is parked; see `escrowctl txn list --state parked`";
  } else if (op.has_parked()) {
    LOG(ERROR) << "Transaction " << id() << " has a damaged message: " << op.parked().damage();
  } else if (core::IsConflict(op)) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id() << " was decided both ways; the attempt by "
                            << core::Quote(op.by()) << " came second and was refused";
  } else if (op.decided().decider() == v1::DECIDER_BROKER) {
    LOG_EVERY_T(WARNING, 1) << "Transaction " << id()
                            << " is rolled back: " << op.decided().reason();
  }
}

}  // namespace

void LogRecord(const v1::records::Record& record, const core::State& state) {
  if (record.has_op()) LogOp(record);
  if (record.has_audited()) LogAction(record.audited());
  if (record.has_dead_lettered()) {
    const std::string& group =
        state.subscriptions.Get(core::SubscriptionId{record.dead_lettered().subscription()}).group;
    LOG_EVERY_T(WARNING, 1) << "Consumer group " << group
                            << " has new dead letters; see `escrowctl dlq list " << group << "`";
  }
  if (record.has_paused()) LogPause(record.paused().pause());
  for (const auto& loss : record.trimmed().losses()) LogLoss(loss, state);
}

void LogStart(const core::State& state) {
  const v1::Pause& pause = state.paused.pause();
  if (pause.checks() || pause.delivery()) LogPause(pause);
}

void LogFullness(bool full, const core::Refusal& refusal) {
  if (full) {
    LOG_EVERY_T(WARNING, 1) << "Refusing new sends: " << refusal->message();
  } else {
    LOG_EVERY_T(INFO, 1) << "There is room for new sends again";
  }
}

}  // namespace escrow::runtime
