#include "broker/core/trace/whereabouts.h"

#include <algorithm>

namespace escrow::core {
namespace {

using v1::MessageTrace;

constexpr std::size_t kMostPlaces = 256;

class Locator {
 public:
  Locator(const State& state, Lookups& lookups, MessageId id)
      : state_(state), lookups_(lookups), id_(id) {}

  std::optional<Whereabouts> Run() && {
    if (const Transaction* transaction = state_.transactions.Find(id_.transaction)) {
      if (id_.part >= transaction->halves.size()) return std::nullopt;
      NoteHalf(MessageTrace::UNDECIDED, transaction->halves[id_.part]);
      return std::move(found_);
    }
    if (const auto held = state_.held.FindFrom(id_, 1); !held.empty() && held.front().id == id_) {
      NoteHalf(MessageTrace::HELD, held.front().half);
      found_.held = state_.held.Find(held.front().half.half_offset);
      return std::move(found_);
    }
    const records::Record* outcome = lookups_.FindOutcome(id_.transaction);
    if (outcome != nullptr) {
      if (std::cmp_greater_equal(id_.part, MessagesOf(*outcome).size())) return std::nullopt;
      FollowOutcome(*outcome);
    }
    const auto places = lookups_.Take(lookups_.trails().FindPlaces(id_, kMostPlaces));
    if (outcome == nullptr && places.empty()) return std::nullopt;
    for (const TopicOffset place : places) Visit(place);
    std::ranges::stable_sort(found_.later, {},
                             [](const Stop& stop) { return stop.entry->released_in; });
    for (const Stop& stop : found_.later) DeduceHome(stop);
    return std::move(found_);
  }

 private:
  void NoteHalf(MessageTrace::State state, const Half& half) {
    found_.state = state;
    found_.topic = half.topic;
    found_.body = half.body;
  }

  void FollowOutcome(const records::Record& outcome) {
    const records::Entry& entry = MessagesOf(outcome)[static_cast<int>(id_.part)];
    NoteHalf(MessageTrace::UNKNOWN, Half::From(entry));
    if (!TakesEffect(entry, IsCommit(outcome))) {
      found_.state = MessageTrace::DROPPED;
    } else if (entry.duplicate()) {
      found_.state = MessageTrace::DUPLICATE;
    } else if (!entry.held()) {
      SetHome(StopAt({found_.topic, entry.offset()}, &outcome));
    } else if (const std::optional<Stop> released = FindRelease(entry.offset())) {
      SetHome(*released);
    }
  }

  void Visit(TopicOffset place) {
    const HeldMessage* held = place.topic == kHalfTopic ? state_.held.Find(place.offset) : nullptr;
    if (held != nullptr) return found_.held_copies.push_back(held);
    const std::optional<Stop> stop =
        place.topic == kHalfTopic ? FindRelease(place.offset) : std::optional(StopAt(place));
    // Such as a half that retention had written forward before it was rolled back.
    if (const auto entry = stop ? stop->entry : lookups_.FindEntry(place);
        entry && !IsRetained(found_.body)) {
      found_.body = entry->item;
    }
    if (!stop || !stop->entry || stop->place == found_.home.place) return;
    const Topic& topic = state_.topics.Get(stop->place.topic);
    if (!topic.hidden() && !topic.has_dead_letters() && !topic.has_retries()) return SetHome(*stop);
    if (std::ranges::count(found_.later, stop->place, &Stop::place) == 0) {
      found_.later.push_back(*stop);
    }
  }

  // A dead letter or a copy outlives the message's own entry, and says where that was.
  void DeduceHome(const Stop& stop) {
    if (found_.state != MessageTrace::UNKNOWN) return;
    const Topic* origin = state_.topics.Find(stop.entry->origin_topic);
    if (origin != nullptr && !origin->has_retries()) {
      return SetHome(StopAt({origin->id, stop.entry->origin_offset}));
    }
    const std::optional<v1::StoredMessage> copy = lookups_.ReadBody(stop.entry->item);
    origin = copy ? state_.topics.Find(copy->message().topic()) : nullptr;
    if (origin != nullptr && copy->has_retry_of_offset()) {
      SetHome(StopAt({origin->id, copy->retry_of_offset()}));
    }
  }

  std::optional<Stop> FindRelease(std::uint64_t half_offset) {
    const records::Record* record =
        lookups_.Read(lookups_.trails().FindNote({kHalfTopic, half_offset}));
    if (record == nullptr) return std::nullopt;
    const records::Released& released = record->released();
    for (int i = 0; i < released.half_offsets_size(); ++i) {
      if (released.half_offsets(i) != half_offset) continue;
      return StopAt({TopicId{released.entries(i).topic()}, released.entries(i).offset()}, record);
    }
    return std::nullopt;
  }

  // `release` is the record that gave it the offset, if that is at hand.
  Stop StopAt(TopicOffset place, const records::Record* release = nullptr) {
    Stop stop{place, lookups_.FindEntry(place)};
    if (release != nullptr) {
      stop.released_at_ms = release->at_ms();
      stop.is_fully_logged = true;
    } else if (stop.entry) {
      stop.released_at_ms = stop.entry->released_at_ms;
      stop.is_fully_logged = stop.entry->released_in >= state_.floor;
    }
    return stop;
  }

  void SetHome(const Stop& stop) {
    found_.state = MessageTrace::RELEASED;
    found_.topic = stop.place.topic;
    found_.home = stop;
    if (stop.entry) found_.body = stop.entry->item;
  }

  bool IsRetained(Extent body) const { return body.size > 0 && body.position >= state_.floor; }

  const State& state_;
  Lookups& lookups_;
  const MessageId id_;
  Whereabouts found_;
};

}  // namespace

std::optional<Whereabouts> Locate(
    const State& state, Lookups& lookups, MessageId id,
    const google::protobuf::RepeatedPtrField<v1::TransactionEvent>& history) {
  std::optional<Whereabouts> found = Locator(state, lookups, id).Run();
  const auto recalls_it = [&](const v1::TransactionEvent& event) {
    return event.kind() == v1::TransactionEvent::RECALLED && event.detail() == id.ToString();
  };
  if (found && found->state == MessageTrace::UNKNOWN && std::ranges::any_of(history, recalls_it)) {
    found->state = MessageTrace::RECALLED;
  }
  return found;
}

}  // namespace escrow::core
