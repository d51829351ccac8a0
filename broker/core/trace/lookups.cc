#include "broker/core/trace/lookups.h"

namespace escrow::core {

const records::Record* Lookups::Read(Trails::Found found) {
  const std::optional<RecordRef> ref = Take(std::move(found));
  if (!ref) return nullptr;
  const auto [place, is_new] = records_.try_emplace(ref->extent.position);
  if (is_new) {
    bytes_ += ref->extent.size;
    place->second = Take(history_.ReadRecord(ref->extent));
  }
  return &place->second;
}

const records::Record* Lookups::FindOutcome(TransactionId id) {
  const auto [place, is_new] = outcomes_.try_emplace(id);
  std::optional<records::Record>& outcome = place->second;
  if (is_new) {
    outcome = Take(history_.FindOutcome(id));
    if (outcome) bytes_ += outcome->ByteSizeLong();
  }
  return outcome ? &*outcome : nullptr;
}

std::optional<TopicEntry> Lookups::FindEntry(TopicOffset place) {
  const Topic* topic = state_.topics.Find(place.topic);
  if (topic == nullptr || place.offset >= topic->next_offset) return std::nullopt;
  const auto entries = Take(history_.ReadTopic(*topic, place.offset, place.offset + 1, 1));
  if (entries.empty()) return std::nullopt;
  return entries.front();
}

std::optional<v1::StoredMessage> Lookups::ReadBody(Extent body) {
  if (body.size == 0 || body.position < state_.floor) return std::nullopt;
  bytes_ += body.size;
  absl::StatusOr<v1::StoredMessage> stored = history_.ReadBody(body);
  if (absl::IsDataLoss(stored.status())) return std::nullopt;
  return Take(std::move(stored));
}

}  // namespace escrow::core
