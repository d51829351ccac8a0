// The rules for when a committed message gets its offset: at once, at its time, or after the
// earlier ones with its ordering key.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

// An entry's offset in Place() if it is of a plain send.
inline constexpr std::uint64_t kNoHalfOffset = ~std::uint64_t{0};

// Adds nothing for a rollback that releases nothing.
void AddPlacements(const Topics& topics, const records::Record& outcome,
                   google::protobuf::RepeatedPtrField<v1::Placement>& placements);

class Releaser {
 public:
  Releaser(const State& state, Writer& writer, History& history, const Config& config,
           const Moment& now)
      : state_(state), writer_(writer), history_(history), config_(config), now_(now) {}

  // Each entry comes with its half offset. Those for this outcome get the next offset of their
  // topic, or are marked as held or as duplicates. Only a commit can be refused.
  Refusal Place(Entries& entries, bool commit);

  // Releases some of the held messages that may go now.
  void ReleaseDue();
  Deadline NextRelease() const;

  Refusal Recall(const v1::RecallRequest& request, Call& call);

 private:
  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
};

}  // namespace escrow::core
