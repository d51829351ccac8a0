#include "broker/core/delivery/dead_letters.h"

#include <algorithm>

#include "broker/core/base/config.h"
#include "broker/core/base/placements.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {
namespace {

v1::Death ExplainDeath(const State& state, const Subscription& subscription, std::uint64_t offset,
                       const v1::NackRequest* nack, Failures& failures) {
  const auto found = subscription.leases.find(offset);
  const Lease lease = found == subscription.leases.end() ? Lease() : found->second;
  v1::Death death;
  death.set_attempts(lease.tries());
  if (nack != nullptr) {
    death.set_cause(nack->dead_letter() ? v1::Death::REJECTED : v1::Death::EXHAUSTED);
    death.set_reason(nack->reason());
    return death;
  }
  const bool was_nacked = lease.phase == Lease::Phase::kBackingOff && !lease.is_suspect();
  if (was_nacked) death.set_reason(failures.ReasonOfLastNack(subscription.id, offset));
  const v1::GroupSettings& settings = state.SettingsOf(subscription.group);
  const std::uint32_t most =
      settings.has_max_attempts() ? settings.max_attempts() : limits::kDefaultAttempts;
  if (most == 0 || lease.tries() < most) {
    death.set_cause(v1::Death::UNWANTED);
  } else {
    death.set_cause(was_nacked ? v1::Death::EXHAUSTED : v1::Death::LEASE_EXPIRED);
  }
  return death;
}

}  // namespace

const Topic& OpenDeadLetters(const State& state, Writer& writer, const std::string& group) {
  const Topic& letters = writer.FindOrCreateTopic(absl::StrCat(kDeadLetterPrefix, group));
  if (state.subscriptions.Find(group, letters.name) == nullptr)
    writer.AddSubscription(group, letters.name, letters.next_offset);
  return letters;
}

Refusal DeadLetter(const State& state, Writer& writer, History& history, DiskRoom room,
                   const Subscription& subscription, std::vector<std::uint64_t> offsets,
                   const v1::NackRequest* nack) {
  if (offsets.empty()) return kAccepted;
  std::ranges::sort(offsets);
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  std::vector<OwedEntry> entries;
  ESCROW_RETURN_IF_REFUSED(FindOwed(state, history, subscription, offsets, entries));
  const Topic& letters = OpenDeadLetters(state, writer, subscription.group);
  records::Record record;
  records::DeadLettered& dead = *record.mutable_dead_lettered();
  dead.set_subscription(Raw(subscription.id));
  Failures failures(history);
  for (const auto& [offset, entry] : entries) {
    const TopicEntry letter{.offset = letters.next_offset + dead.entries_size(),
                            .item = entry.item,
                            .origin_topic = subscription.topic->id,
                            .origin_offset = entry.offset};
    records::Entry& saved = *dead.add_entries();
    letter.SaveTo(saved, letters.id);
    *saved.mutable_death() = ExplainDeath(state, subscription, offset, nack, failures);
    if (room != DiskRoom::kEnough) saved.mutable_death()->clear_reason();
    dead.add_offsets(offset);
  }
  writer.Write(record);
  return kAccepted;
}

void AddDeaths(History& history, const Topic& letters, Call& call) {
  v1::ReadResponse& page = *call.reply.mutable_read();
  Failures failures(history);
  for (int i = 0; i < page.deliveries_size(); ++i) {
    v1::Delivery& letter = *page.mutable_deliveries(i);
    if (i == limits::kDeathsPerRead || failures.bytes_read() >= limits::kPullBytes) {
      page.set_next_offset(letter.offset());
      page.mutable_deliveries()->DeleteSubrange(i, page.deliveries_size() - i);
      call.to_load.resize(i);
    } else if (auto death = failures.DeathOf({letters.id, letter.offset()})) {
      *letter.mutable_death() = *std::move(death);
    }
  }
}

std::optional<v1::Death> Failures::DeathOf(TopicOffset letter) {
  std::optional<v1::Death> death;
  VisitPlacements(Read(history_.trails().FindNote(letter)), {}, [&](const Placement& placed) {
    if (letter == TopicOffset{placed.topic, placed.entry.offset()}) death = placed.entry.death();
  });
  return death;
}

std::string Failures::ReasonOfLastNack(SubscriptionId subscription, std::uint64_t offset) {
  return Read(history_.trails().FindFailure(subscription, offset)).nacked().reason();
}

const records::Record& Failures::Read(const Trails::Found& found) {
  if (!found.ok() || !*found) return records::Record::default_instance();
  const Extent extent = (*found)->extent;
  const auto [place, is_new] = read_.try_emplace(extent.position);
  if (is_new) {
    bytes_read_ += extent.size;
    place->second = history_.ReadRecord(extent).value_or(records::Record());
  }
  return place->second;
}

}  // namespace escrow::core
