// The part of the index that traces go by: what became of messages after their send.
#pragma once

#include <functional>
#include <utility>

#include "broker/core/ports.h"
#include "storage/index/index.h"

namespace escrow::runtime {

// Acks are the hot path, so one slot stands for all that a record finishes within 64 offsets.
void IndexTrails(const v1::records::Record& record, Extent extent, storage::Index& index);

class IndexedTrails final : public core::Trails {
 public:
  // Is told of a failure of the index, and gives the error for the caller.
  using OnFailure = std::function<absl::Status(const absl::Status&)>;

  IndexedTrails(storage::Index& index, OnFailure on_failure)
      : index_(index), on_failure_(std::move(on_failure)) {}

  Found FindFinish(core::SubscriptionId id, std::uint64_t offset) override;
  Found FindFailure(core::SubscriptionId id, std::uint64_t offset) override;
  Found FindCommit(core::SubscriptionId id, std::uint32_t queue, std::uint64_t offset) override;
  Found FindNote(core::TopicOffset place) override;
  Found FindFilter(std::uint64_t hash) override;
  absl::StatusOr<std::vector<core::TopicOffset>> FindPlaces(core::MessageId id,
                                                            std::size_t limit) override;
  absl::StatusOr<std::vector<core::KeyMatch>> FindMessages(const std::string& key,
                                                           core::KeyMatch from,
                                                           std::size_t limit) override;

 private:
  Found FindFirst(storage::Series series, std::uint64_t first, std::uint64_t end);

  storage::Index& index_;
  const OnFailure on_failure_;
};

}  // namespace escrow::runtime
