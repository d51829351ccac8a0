// The core's parts, each given what it needs. Only the core itself and its table of commands see
// all of them.
#pragma once

#include "broker/core/admin/branches.h"
#include "broker/core/admin/producer_groups.h"
#include "broker/core/admin/redrive.h"
#include "broker/core/admin/topics.h"
#include "broker/core/admin/transactions.h"
#include "broker/core/admin/wait_reason.h"
#include "broker/core/admission.h"
#include "broker/core/apply/apply.h"
#include "broker/core/attachments/attach.h"
#include "broker/core/delivery/leases.h"
#include "broker/core/delivery/long_poll.h"
#include "broker/core/queues/members.h"
#include "broker/core/retention/expiry_sweep.h"
#include "broker/core/retention/liveness.h"
#include "broker/core/trace/owed.h"
#include "broker/core/transactions/check_answers.h"
#include "broker/core/transactions/producers.h"
#include "broker/core/transactions/xa/calls.h"
#include "broker/core/writer.h"

namespace escrow::core {

struct Rules {
  const Config config;
  Journal& journal;
  History& history;
  Storage& storage;
  StateMachine& machine;
  const std::uint64_t seed;

  Moment now;
  Pressure pressure;
  Timers& timers = machine.timers;
  Sessions sessions{journal};
  Writer writer{journal, machine.state, timers, now, seed};
  const State& state = writer.state();
  Admission admission{state, config, now, pressure};

  ConsumerLiveness consumers;
  Releaser releaser{state, writer, history, config, now};
  Retries retries{state, writer, history, now, pressure, timers, consumers};
  RecentFilters recent_filters{state, writer, config, now, timers};
  Subscriber subscriber{
      state,
      writer,
      history,
      config,
      now,
      timers,
      admission,
      [this](const Subscription& subscription) {
        return polls.CountWaiting(subscription.id) + queue_pulls.CountWaiting(subscription) > 0;
      }};
  Leases leases{state, writer, retries, now, timers};
  Dispatcher dispatcher{state, writer, history, config, now, pressure, timers, retries};
  FilteredPulls filtered_pulls{state, journal, dispatcher};
  PullBudget pull_budget{config};
  bool queues_filter_next = false;
  LongPolls polls{state,      writer,     pull_budget,   now,     pressure,
                  timers,     sessions,   consumers,     retries, recent_filters,
                  dispatcher, subscriber, filtered_pulls};
  Reaper reaper{state, writer, now, timers, polls};
  Attacher attacher{state,  writer,    config,     now,   pressure,
                    timers, admission, subscriber, polls, reaper};

  Decider decider{state, writer, history, now, pressure, releaser};
  Sender sender{state, writer, history, config, now, timers, sessions, admission, releaser};
  Stager stager{state, writer, config, now, admission, decider, sender};
  BranchOutcomes branch_outcomes{state, writer, now, decider};
  XaCalls xa_calls{state, writer, config, now, timers, decider, stager, branch_outcomes};
  Timeouts timeouts{state, now, timers, decider, branch_outcomes};
  ProducerRegistry registry{state,  writer,   config,  now,     pressure,
                            timers, sessions, decider, timeouts};
  Checkers checkers{timers, sessions};
  RollbackGrace grace{state, writer, config, now, pressure, timers, sessions, decider, checkers};
  CheckScheduler checks{state,  writer,   history, config,   now,
                        timers, sessions, decider, checkers, grace};
  CheckAnswers answers{state, timers, decider, checkers, grace, checks};

  QueueViews queue_views{state, history};
  QueueOffsets queue_offsets{state,  writer,     history,        config,     now,
                             timers, subscriber, recent_filters, queue_views};
  QueuePulls queue_pulls{state,  history,  journal,    pull_budget,    now,         pressure,
                         timers, sessions, subscriber, recent_filters, queue_views, queue_offsets};
  GroupMembers members{now, pressure, sessions};
  RetryTopics retry_topics{state, writer, history, now, timers, admission, sender};

  RetentionRules retention{state, writer, history, now};
  ExpirySweep expiry_sweep{state, writer, history, config, now, timers, queue_offsets};

  Backlogs backlogs{state, history, now, timers, consumers, polls, queue_pulls};
  OwedMessages owed{state, config, now, timers, consumers, backlogs};
  WaitReasons wait_reasons{state, config, now, timers, checkers};
  TransactionViews transaction_views{state, history, now, timers, sessions, checkers, wait_reasons};
  BranchAdmin branch_admin{state, now, timers, decider, branch_outcomes};
  ProducerGroupAdmin producer_group_admin{state, writer, config, sessions, checkers};
  TopicAdmin topic_admin{state, writer, now, timers, admission, polls, queue_pulls, backlogs};
  Redriver redriver{state, writer, history, config, timers, retry_topics};
};

}  // namespace escrow::core
