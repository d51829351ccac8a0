// What Groups requires once the storm is over.
#include <algorithm>

#include "tests/sim/model/expiry.h"
#include "tests/sim/model/groups.h"

namespace escrow::sim {
namespace {

// A prepared transaction keeps the messages that it would acknowledge, and so their ordering keys.
void ExcuseWhatAwaitsChecks(const Reader& reader, std::set<Part>& owed) {
  for (const auto& [name, held] : reader.rounds) {
    if (!held.MayAwaitACheck()) continue;
    owed.erase(held.part);
    if (held.ordering_key.empty()) continue;
    for (const auto& [other_name, other] : reader.rounds) {
      if (other.ordering_key == held.ordering_key) owed.erase(other.part);
    }
  }
}

// Of the rounds that were last delivered after this moment.
bool MayBeAckedAfter(const Reader& reader, const Part& part, Stamp moment) {
  const auto rounds = reader.rounds_of.find(part);
  return rounds != reader.rounds_of.end() &&
         std::ranges::any_of(rounds->second, [&](const Round* round) {
           return round->last_delivered > moment && round->MayBeAcked();
         });
}

bool MayBeDiscarded(const Reader& reader, const Part& part) {
  const auto letters = reader.letters.find(part);
  return letters != reader.letters.end() &&
         std::ranges::any_of(letters->second,
                             [](const auto& letter) { return letter.second.may_be_discarded; });
}

// A dead letter is owed whatever else happens, and so is its redriven message.
const Letter* FindUnfinishedLetter(const Reader& reader) {
  if (reader.may_have_been_deleted) return nullptr;
  for (const auto& [part, letters] : reader.letters) {
    for (const auto& [offset, letter] : letters) {
      if (!MayBeDiscarded(reader, part) && !MayBeAckedAfter(reader, part, letter.redrive_asked)) {
        return &letter;
      }
    }
  }
  return nullptr;
}

}  // namespace

std::set<Part> Groups::Owed(const std::string& topic, const Reader& reader, Debts debts) const {
  std::set<Part> owed;
  for (const auto& [name, work] : ledger_.works()) {
    const bool committed = work.outcome == v1::OUTCOME_COMMIT;
    const bool rolled_back = work.outcome == v1::OUTCOME_ROLLBACK && work.was_pending;
    for (std::uint32_t part = 0; (committed || rolled_back) && part < work.messages.size();
         ++part) {
      const v1::Message& message = work.messages[part];
      const bool can_wait = message.deliver_at_ms() > 0 || !message.ordering_key().empty();
      if (message.topic() == topic && message.on_rollback() == rolled_back &&
          reader.claims.Cover(message.tag(), committed ? work.commit_asked : work.first_executed) &&
          (debts == Debts::kAll || !can_wait) && !ledger_.releases().MayBeDropped({&work, part})) {
        owed.emplace(name, part);
      }
    }
  }
  return owed;
}

std::vector<Part> Groups::Unfinished(const std::string& group, const std::string& topic,
                                     const Reader& reader, Debts debts) const {
  const bool may_wait = debts != Debts::kAll;
  const bool filters = world_.scenario.filters && group == kConsumerGroups.back();
  std::set<Part> owed = Owed(topic, reader, debts);
  for (const auto& [name, round] : reader.rounds) {
    // What was only looked at, or given back untried, may be skipped later.
    if (!filters && !reader.claims.MayHaveSkipped(round.asked)) owed.insert(round.part);
  }
  std::erase_if(owed, [&](const Part& part) {
    const std::string& tag = ledger_.works().at(part.first).messages.at(part.second).tag();
    return MayBeAckedAfter(reader, part, 0) || MayBeDiscarded(reader, part) ||
           (may_wait && filters && tag != kWantedTag);
  });
  if (!may_wait) return {owed.begin(), owed.end()};
  ExcuseWhatAwaitsChecks(reader, owed);
  // What waits for a check or for a filter has its share of the limits.
  const bool others_wait = filters || std::ranges::any_of(reader.rounds, [](const auto& round) {
                             return round.second.MayAwaitACheck();
                           });
  if (others_wait && world_.scenario.has_tight_limits) return {};
  return {owed.begin(), owed.end()};
}

std::string Groups::FindDebt(Debts debts) const {
  for (const auto& [key, reader] : readers_) {
    const auto& [group, topic] = key;
    if (const Letter* letter = debts == Debts::kAll ? FindUnfinishedLetter(reader) : nullptr) {
      return absl::StrCat("part ", letter->part.second, " of ", letter->part.first,
                          letter->redrive_asked == kNotYet
                              ? " is a dead letter that has vanished"
                              : " was redriven, and has not been delivered to ",
                          group);
    }
    if (lenient_.contains(group)) continue;
    for (const auto& [name, part] : Unfinished(group, topic, reader, debts)) {
      const v1::Message& message = ledger_.works().at(name).messages.at(part);
      if (MayHaveExpired(world_, message.expires_at_ms())) continue;
      return absl::StrCat("part ", part, " of ", name, " is owed to ", group, " on ", topic);
    }
  }
  return "";
}

void Groups::RequireLossesCounted(const v1::ListGroupsResponse& response) {
  for (const v1::GroupInfo& info : response.groups()) {
    const Reader& reader = readers_[{info.group(), info.topic()}];
    const auto missed = Unfinished(info.group(), info.topic(), reader, Debts::kAll);
    const std::uint64_t counted = info.expired() + info.ttl_expired();
    world_.Require(missed.size() <= counted, "promises 4 and 6: ", info.group(), " missed ",
                   missed.size(), " messages of ", info.topic(), ", and ", counted,
                   " are counted as expired");
  }
}

void Groups::RequireRoundsEndedWell() {
  for (auto& [key, reader] : readers_) {
    for (const auto& [part, rounds] : reader.rounds_of) {
      const auto deaths = std::ranges::count_if(rounds, &Round::must_have_died);
      world_.Require(std::cmp_less_equal(deaths, reader.letters[part].size()),
                     "a message went out before the ack of ", part.first,
                     ", which has its ordering key");
      for (const Round* round : rounds) RequireStagedAcksFinal(*round);
      if (key.first == kConsumerGroups.front()) RequireBlamedAlone(reader, *rounds.front());
    }
  }
}

// A message whose ack was committed has no other committed ack, and never came again.
void Groups::RequireStagedAcksFinal(const Round& round) {
  int commits = 0;
  for (const auto& [work, attempt] : round.holders) {
    if (work->outcome != v1::OUTCOME_COMMIT) continue;
    world_.Count("committed ack");
    world_.Require(++commits == 1, "promise 4: ", work->name, " consumed a message a second time");
    world_.Require(attempt == *round.attempts.rbegin(),
                   "promises 4 and 7: a message came again after ", work->name, " acknowledged it");
  }
}

// A batch that nobody answered for does not make its messages dead letters.
void Groups::RequireBlamedAlone(const Reader& reader, const Round& round) {
  const std::map<std::uint64_t, Letter>& letters = reader.letters.at(round.part);
  const auto is_unanswered = [&](const Round* other) {
    return other->last_delivered == round.last_delivered && !other->was_nacked &&
           other->acked_attempt == 0 && other->holders.empty();
  };
  if (letters.empty() || round.is_redriven || reader.moves > 0 || !is_unanswered(&round)) return;
  // It may have been left alone by the others' expiry.
  const auto may_have_expired = [&](const Round* other) {
    return other != &round && MayHaveExpired(world_, other->expires_at_ms);
  };
  if (lenient_.contains(kConsumerGroups.front()) ||
      std::ranges::any_of(round.last_batch, may_have_expired)) {
    return;
  }
  // A crash or a failover can hide a later delivery.
  const auto restart = starts_.upper_bound(round.asked);
  if (world_.scenario.is_cluster() ||
      (restart != starts_.end() && *restart < letters.begin()->second.seen)) {
    return;
  }
  world_.Count("dead letter of a crash");
  world_.Require(std::ranges::count_if(round.last_batch, is_unanswered) == 1,
                 "promise 9: ", round.part.first, " became a dead letter with its whole batch");
}

}  // namespace escrow::sim
