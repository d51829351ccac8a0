// What Groups requires of a trace: it agrees with all that the broker had revealed before, and
// claims nothing that nobody has asked for.
#include <algorithm>

#include "tests/sim/model/groups.h"

namespace escrow::sim {

void Groups::OnTraced(const Execution& execution, const v1::TraceResponse& response) {
  const std::string& name = execution.command.trace().key_or_id();
  const auto work = ledger_.works().find(name);
  if (work == ledger_.works().end()) return;
  for (const v1::TransactionTrace& transaction : response.transactions()) {
    // A resend has the same key.
    if (transaction.transaction().id() != name) continue;
    for (const v1::MessageTrace& message : transaction.messages()) {
      const std::size_t dot = message.id().find('.');
      const auto part = static_cast<std::uint32_t>(
          dot == std::string::npos ? 0 : std::stoul(message.id().substr(dot + 1)));
      RequireTrueState(execution, work->second, part, message);
      for (const v1::GroupTrace& group : message.groups()) {
        world_.Count(v1::Fate::State_Name(group.now().state()));
        if (std::ranges::count(kConsumerGroups, group.group()) == 0) continue;
        RequireTrueFates(execution, {name, part}, group);
      }
    }
  }
}

void Groups::RequireTrueState(const Execution& execution, const Work& work, std::uint32_t part,
                              const v1::MessageTrace& message) {
  const auto offset = work.offsets.find(part);
  const bool may_go =
      work.outcome == v1::OUTCOME_UNSPECIFIED ||
      (work.outcome == v1::OUTCOME_ROLLBACK) == work.messages.at(part).on_rollback();
  bool is_true = true;
  switch (message.state()) {
    case v1::MessageTrace::UNDECIDED:
      is_true = work.decided > execution.stamp;
      break;
    case v1::MessageTrace::RELEASED:
      is_true = may_go && (offset == work.offsets.end() || offset->second == message.offset());
      break;
    case v1::MessageTrace::HELD:
      is_true = may_go;
      break;
    case v1::MessageTrace::UNKNOWN:
      is_true = world_.trims > 0;
      break;
    default:
      is_true = offset == work.offsets.end();
  }
  world_.Require(is_true || work.MayHaveBegunAnew(world_), "a trace is wrong about ", message);
}

void Groups::RequireTrueFates(const Execution& execution, const Part& part,
                              const v1::GroupTrace& trace) {
  const v1::Message& message = ledger_.works().at(part.first).messages.at(part.second);
  Reader& reader = readers_[{trace.group(), message.topic()}];
  const auto known = reader.rounds_of.find(part);
  const std::vector<const Round*> rounds =
      known == reader.rounds_of.end() ? std::vector<const Round*>() : known->second;
  const auto is_possible = [&](const v1::Fate& fate) {
    // Consumers give the receipt as their reason.
    const auto nacked = receipts_.find(fate.reason());
    if (!fate.reason().empty() &&
        (nacked == receipts_.end() || nacked->second.round->part != part)) {
      return false;
    }
    switch (fate.state()) {
      case v1::Fate::ACKNOWLEDGED:
        return std::ranges::any_of(rounds, &Round::MayBeAcked);
      case v1::Fate::SKIPPED:
        return world_.scenario.filters &&
               (!fate.has_filter() || !Wants(fate.filter().tags(), message.tag()));
      case v1::Fate::EXPIRED:
        return message.expires_at_ms() != 0 || lenient_.contains(trace.group());
      case v1::Fate::DEAD_LETTER:
      case v1::Fate::DISCARDED:
      case v1::Fate::REDRIVEN:
        return MayBury(trace.group());
      case v1::Fate::PASSED_BY_SEEK:
        return reader.moves > 0;
      case v1::Fate::BEFORE_START:
      case v1::Fate::UNKNOWN:
        return reader.moves > 0 || world_.trims > 0;
      default:
        return true;
    }
  };
  world_.Require(is_possible(trace.now()) && std::ranges::all_of(trace.earlier(), is_possible),
                 "a trace of ", part.first, " claims too much: ", trace);

  // An ack of a dead letter is confirmed too, and a seek brings a message back.
  if (rounds.empty() || rounds.front()->acked > execution.stamp || reader.moves > 0 ||
      MayBury(trace.group())) {
    return;
  }
  world_.Count("trace after an ack");
  const v1::Fate::State state = trace.now().state();
  world_.Require(
      state == v1::Fate::ACKNOWLEDGED || state == v1::Fate::EXPIRED || state == v1::Fate::UNKNOWN,
      "a trace has missed the ack of ", part.first, ": ", trace);
}

}  // namespace escrow::sim
