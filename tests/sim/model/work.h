#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/model/execution.h"
#include "tests/sim/world.h"

namespace escrow::sim {

// A plain send or a transaction. Its name, the id or retry key, is each message's first key.
struct Work {
  std::string name;
  std::vector<v1::Message> messages;
  bool transactional = false;
  // As its prepare gave them.
  std::string guard;
  std::uint64_t sender = 0;
  Stamp first_executed = kNotYet;
  // Set if it is staged in parts.
  std::optional<std::size_t> operations;
  // Set if it is not: how many of its sends or prepares have not been refused.
  std::optional<int> unrefused;

  // What the broker has been asked for. A plain send counts as a commit.
  Stamp commit_asked = kNotYet;
  // When staging was first asked to end in a prepare.
  Stamp prepare_asked = kNotYet;
  bool may_roll_back = false;
  // The clock's travel at the first "roll back" that is not final.
  std::optional<Millis> grace_since;
  // Whether anyone but its producer group may have decided it.
  bool may_be_overruled = false;
  // The clock's travel when it could first have been decided.
  std::optional<Millis> decidable_since;
  // It was repeated by its retry key when the broker may have forgotten that.
  bool may_repeat = false;
  // Of its sends by a retry key.
  int unanswered = 0;
  // Its prepares from an outbox, less those that have been seen to begin it anew.
  int drains = 0;
  // Those that were read before any drainer had heard of a rollback, less those whose reply shows
  // that they did not follow a forgotten one.
  int unaware_drains = 0;

  // What the broker has revealed, and when it first did.
  Stamp arrived = kNotYet;
  Stamp decided = kNotYet;
  Stamp conflicted = kNotYet;
  // An operator asked for the opposite, which is no conflict.
  Stamp overtaken = kNotYet;
  Stamp dismissed = kNotYet;
  bool was_pending = false;
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::optional<v1::Decision> decision;
  bool had_first_decision = false;
  // By part.
  std::map<std::uint32_t, std::uint64_t> offsets;

  // Under a size limit, an outcome may go at any age.
  bool MayBeForgotten(const World& world) const {
    const runtime::RetentionOptions& retention = world.scenario.broker.retention;
    return decidable_since && (retention.size > 0 || world.disk_was_tight ||
                               world.clock_travel() - *decidable_since >= retention.age);
  }
  // The limit that docs/guarantees.md states: a transaction in an outbox is new to the broker if
  // retention has deleted its rollback before any drainer has heard of that.
  bool MayHaveBegunAnew(const World& world) const {
    return outcome == v1::OUTCOME_ROLLBACK && may_be_overruled && drains > 0 &&
           unaware_drains > 0 && world.trims > 0 && MayBeForgotten(world);
  }
};

}  // namespace escrow::sim
