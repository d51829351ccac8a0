#include "broker/core/trace/fates.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "broker/core/base/placements.h"

namespace escrow::core {
namespace {

using records::Generation;
using v1::Fate;

// Two for each time that it has died and been redriven.
constexpr std::size_t kMostFates = 64;
constexpr const char* kNoRecord = ", and the broker no longer has the record that says why";

bool IsOpen(const Fate& fate) {
  return fate.state() == Fate::WAITING || fate.state() == Fate::IN_FLIGHT ||
         fate.state() == Fate::RETRYING;
}

std::string DescribeDeath(const v1::Death& death) {
  switch (death.cause()) {
    case v1::Death::EXHAUSTED:
      return absl::StrCat("attempt ", death.attempts(), " failed, and was its last");
    case v1::Death::REJECTED:
      return absl::StrCat("a consumer rejected it at attempt ", death.attempts());
    case v1::Death::LEASE_EXPIRED:
      return absl::StrCat("attempt ", death.attempts(),
                          " ended with neither an ack nor a nack, and was its last");
    case v1::Death::UNWANTED:
      return "no filter of the group wanted it any more";
    default:
      return "the group gave up on it";
  }
}

class GroupFollower {
 public:
  GroupFollower(const State& state, const OwedMessages& owed, Lookups& lookups,
                const Whereabouts& message, const Subscription& home)
      : state_(state), owed_(owed), lookups_(lookups), message_(message), home_(home) {}

  std::vector<Fate> Run() && {
    FollowOffset(home_, message_.home);
    for (const Stop& stop : message_.later) FollowLater(stop);
    for (const HeldMessage* copy : message_.held_copies) {
      if (retries_ == nullptr || copy->half.topic != retries_->topic->id) continue;
      ForgetLastIfSentBack();
      Add(Fate::RETRYING, "it was sent back, and its copy waits for the back-off")
          .set_until_ms(copy->half.deliver_at_ms);
    }
    return std::move(fates_);
  }

 private:
  Fate& Add(Fate::State state, std::string why, std::int64_t at_ms = 0) {
    return fates_.emplace_back(MakeFate(state, std::move(why), at_ms));
  }

  // Goes through the subscription's generations, each of which may owe the message anew.
  void FollowOffset(const Subscription& subscription, const Stop& stop) {
    const std::uint64_t offset = stop.place.offset;
    // Of the time before the first generation, it is not known either way.
    bool may_be_owed = true;
    bool is_known = false;
    for (const Generation& generation : subscription.generations) {
      if (generation.cause() == Generation::CREATED || generation.cause() == Generation::SEEK) {
        const bool is_passed = offset < generation.first_offset();
        if (is_passed && may_be_owed) AddPassed(generation, is_known);
        may_be_owed = !is_passed;
        is_known = stop.is_fully_logged;
      }
      if (may_be_owed) may_be_owed = !FollowEnd(subscription, generation, stop);
    }
    if (stop.entry && IsOwedNow(subscription, *stop.entry) &&
        (may_be_owed || !subscription.by_queue)) {
      fates_.push_back(owed_.Explain(subscription, offset, *stop.entry, lookups_));
    } else if (may_be_owed && is_known && !stop.entry && state_.LetsExpire(subscription)) {
      Add(Fate::EXPIRED, "retention deleted it first, which the group allows");
    } else if (may_be_owed) {
      Add(Fate::UNKNOWN, absl::StrCat("the group is not owed it", kNoRecord));
    }
  }

  static bool IsOwedNow(const Subscription& subscription, const TopicEntry& entry) {
    const std::uint32_t queue = subscription.topic->QueueOf(entry.queue, entry.key, entry.offset);
    return subscription.IsOwed(entry.offset) &&
           (!subscription.by_queue || entry.offset >= subscription.ProgressOf(queue).offset);
  }

  void AddPassed(const Generation& generation, bool was_owed) {
    const std::string to = absl::StrCat("offset ", generation.first_offset());
    if (generation.cause() == Generation::CREATED) {
      Add(Fate::BEFORE_START, "the group started after it, at " + to, generation.began_at_ms());
    } else if (was_owed) {
      Add(Fate::PASSED_BY_SEEK, "an operator moved the group past it, to " + to,
          generation.began_at_ms());
    } else {
      Add(Fate::UNKNOWN, "an operator moved the group past it, to " + to +
                             ", and the broker no longer knows whether it was owed until then");
    }
  }

  // False if nothing in this generation is known to have ended it.
  bool FollowEnd(const Subscription& subscription, const Generation& generation, const Stop& stop) {
    const SubscriptionId id{generation.id()};
    const std::uint64_t offset = stop.place.offset;
    if (const records::Record* finish = lookups_.Read(lookups_.trails().FindFinish(id, offset))) {
      FollowFinish(*finish, offset);
      return true;
    }
    if (!generation.by_queue() || !stop.entry) return false;
    const std::uint32_t queue =
        subscription.topic->QueueOf(stop.entry->queue, stop.entry->key, offset);
    const auto commit = lookups_.Take(lookups_.trails().FindCommit(id, queue, offset));
    if (!commit) return false;
    // The first commit that is left may be a later one.
    Add(Fate::COMMITTED,
        absl::StrCat("the group committed an offset past it in queue ", queue,
                     "; the broker cannot see whether a handler got it"),
        stop.is_fully_logged ? commit->at_ms : 0);
    return true;
  }

  void FollowFinish(const records::Record& finish, std::uint64_t offset) {
    if (finish.has_dead_lettered()) {
      const records::DeadLettered& dead = finish.dead_lettered();
      for (int i = 0; i < dead.entries_size(); ++i) {
        const records::Entry& letter = dead.entries(i);
        if (offset != (dead.offsets().empty() ? letter.origin_offset() : dead.offsets(i))) continue;
        FollowLetter({TopicId{letter.topic()}, letter.offset()}, letter.death(), finish.at_ms());
      }
    } else if (finish.has_delivered()) {
      AddSkipped(finish);
    } else if (finish.has_expired()) {
      Add(Fate::EXPIRED, "its time to live ended", TimeOfExpiry(finish));
    } else if (finish.has_trimmed()) {
      Add(Fate::EXPIRED, "retention deleted it first, which the group allows", finish.at_ms());
    } else if (finish.has_redriven()) {
      // Only a message that was sent straight to a dead-letter topic gets here.
      Add(finish.redriven().discard() ? Fate::DISCARDED : Fate::REDRIVEN, "an operator settled it",
          finish.at_ms());
    } else {
      Add(Fate::ACKNOWLEDGED,
          finish.has_op() ? "transaction " + IdOf(finish.op().id()).ToString() + " acknowledged it"
                          : "a consumer acknowledged it",
          finish.at_ms());
    }
  }

  // The record is written when the broker notices, which may be after a long stop.
  std::int64_t TimeOfExpiry(const records::Record& expired) const {
    const std::optional<TopicEntry>& entry = message_.home.entry;
    if (!entry || !entry->HasExpired(expired.at_ms())) return expired.at_ms();
    return std::max(entry->expires_at_ms, entry->released_at_ms);
  }

  void AddSkipped(const records::Record& pull) {
    const std::uint64_t hash = pull.delivered().filter_hash();
    Fate& fate = Add(Fate::SKIPPED, "no filter of the group wanted it", pull.at_ms());
    for (const v1::FilterInfo& known : home_.filters) {
      if (HashFilter(known.filter()) == hash) *fate.mutable_filter() = known.filter();
    }
    if (fate.has_filter()) return;
    if (const records::Record* added = lookups_.Read(lookups_.trails().FindFilter(hash))) {
      *fate.mutable_filter() = added->filters_changed().added();
    }
  }

  void FollowLetter(TopicOffset letter, const v1::Death& death, std::int64_t died_at_ms) {
    if (!followed_.insert(letter).second) return;
    if (fates_.size() >= kMostFates) {
      Add(Fate::UNKNOWN, "it has been redriven more often than a trace follows");
      return;
    }
    Fate& dead = Add(Fate::DEAD_LETTER, DescribeDeath(death), died_at_ms);
    dead.set_attempts(death.attempts());
    dead.set_reason(death.reason());
    dead.set_letter(letter.offset);
    const bool is_kept = letters_ != nullptr && letters_->topic->id == letter.topic;
    if (is_kept && letters_->IsOwed(letter.offset)) return;

    const records::Record* end = is_kept ? FindFinishInAny(*letters_, letter.offset) : nullptr;
    if (end == nullptr) {
      Add(Fate::UNKNOWN, absl::StrCat("it is a dead letter no more", kNoRecord));
    } else if (!end->has_redriven()) {
      Add(Fate::DISCARDED, "a consumer acknowledged its dead letter", end->at_ms())
          .set_letter(letter.offset);
    } else if (end->redriven().discard() ||
               (end->redriven().letters().empty() && !home_.by_queue)) {
      Add(Fate::DISCARDED, "an operator discarded its dead letter", end->at_ms())
          .set_letter(letter.offset);
    } else {
      Add(Fate::REDRIVEN, "an operator gave it back to the group", end->at_ms())
          .set_letter(letter.offset);
      FollowRedrive(end->redriven());
    }
  }

  void FollowRedrive(const records::Redriven& redriven) {
    for (const records::Redriven::Letter& letter : redriven.letters()) {
      const records::Entry& entry = letter.entry();
      if (TopicId{entry.topic()} == kRedriveTopic &&
          TopicOffset{TopicId{entry.origin_topic()}, entry.origin_offset()} ==
              message_.home.place &&
          !FollowRedriven(entry.offset())) {
        Add(Fate::UNKNOWN, absl::StrCat("the group is not owed it", kNoRecord));
      }
    }
  }

  // False if nothing says that this group has had that offset of kRedriveTopic.
  bool FollowRedriven(std::uint64_t on_topic) {
    const TopicOffset place{kRedriveTopic, on_topic};
    if (!followed_.insert(place).second) return true;
    const std::uint64_t offset = RedrivenOffset(on_topic);
    if (const auto lease = home_.leases.find(offset); lease != home_.leases.end()) {
      fates_.push_back(owed_.Explain(home_, offset, {.key = lease->second.key}, lookups_));
      return true;
    }
    const records::Record* finish = FindFinishInAny(home_, offset);
    if (finish != nullptr) FollowFinish(*finish, offset);
    return finish != nullptr;
  }

  // For a copy, or for what the records that are left do not lead to.
  void FollowLater(const Stop& stop) {
    const std::size_t before = fates_.size();
    if (stop.place.topic == kRedriveTopic) {
      FollowRedriven(stop.place.offset);
    } else if (letters_ != nullptr && stop.place.topic == letters_->topic->id) {
      FollowLetter(stop.place, FindDeath(stop.place), stop.released_at_ms);
    } else if (retries_ != nullptr && stop.place.topic == retries_->topic->id) {
      ForgetLastIfSentBack();
      FollowOffset(*retries_, stop);
      if (fates_.empty() || fates_.back().state() != Fate::WAITING) return;
      fates_.back().set_state(Fate::RETRYING);
      fates_.back().mutable_why()->insert(
          0, absl::StrCat("it was sent back, and has a copy on ", retries_->topic->name, ": "));
      return;
    }
    if (fates_.size() > before && before > 0 && fates_[before - 1].state() == Fate::UNKNOWN) {
      fates_.erase(std::next(fates_.begin(), static_cast<int>(before) - 1));
    }
  }

  // A consumer commits past what it has sent back, so that commit says nothing.
  void ForgetLastIfSentBack() {
    if (fates_.empty()) return;
    const Fate& last = fates_.back();
    if (last.state() == Fate::COMMITTED || last.state() == Fate::UNKNOWN || IsOpen(last)) {
      fates_.pop_back();
    }
  }

  v1::Death FindDeath(TopicOffset letter) {
    v1::Death death;
    const records::Record* note = lookups_.Read(lookups_.trails().FindNote(letter));
    if (note == nullptr) return death;
    VisitPlacements(*note, {}, [&](const Placement& placed) {
      if (letter == TopicOffset{placed.topic, placed.entry.offset()}) death = placed.entry.death();
    });
    return death;
  }

  const records::Record* FindFinishInAny(const Subscription& subscription, std::uint64_t offset) {
    for (const Generation& generation : subscription.generations | std::views::reverse) {
      const records::Record* finish =
          lookups_.Read(lookups_.trails().FindFinish(SubscriptionId{generation.id()}, offset));
      if (finish != nullptr) return finish;
    }
    return nullptr;
  }

  const Subscription* FindOwn(absl::string_view prefix) const {
    return state_.subscriptions.Find(home_.group, absl::StrCat(prefix, home_.group));
  }

  const State& state_;
  const OwedMessages& owed_;
  Lookups& lookups_;
  const Whereabouts& message_;
  const Subscription& home_;
  const Subscription* const letters_ = FindOwn(kDeadLetterPrefix);
  const Subscription* const retries_ = FindOwn(kRetryPrefix);
  // The dead letters and redriven messages that have their fates.
  std::set<TopicOffset> followed_;
  std::vector<Fate> fates_;
};

}  // namespace

v1::GroupTrace FollowGroup(const State& state, const OwedMessages& owed, Lookups& lookups,
                           const Whereabouts& message, const Subscription& subscription) {
  std::vector<Fate> fates = GroupFollower(state, owed, lookups, message, subscription).Run();
  if (fates.empty()) {
    fates.push_back(MakeFate(Fate::UNKNOWN, absl::StrCat("the group is not owed it", kNoRecord)));
  }
  // After a seek it can be on its way twice, and then what is unfinished matters most.
  const auto open = std::find_if(fates.rbegin(), fates.rend(), IsOpen);
  if (open != fates.rend()) std::rotate(std::prev(open.base()), open.base(), fates.end());

  v1::GroupTrace trace;
  trace.set_group(subscription.group);
  trace.set_by_queue(subscription.by_queue);
  *trace.mutable_now() = fates.back();
  trace.mutable_earlier()->Add(fates.begin(), std::prev(fates.end()));
  return trace;
}

}  // namespace escrow::core
