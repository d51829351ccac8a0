// The rules for when a committed message gets its offset: at once, at its time, or after the
// earlier ones with its ordering key.
#pragma once

#include "broker/core/context.h"

namespace escrow::core {

// An entry's offset in Place() if it is of a plain send.
inline constexpr std::uint64_t kNoHalfOffset = ~std::uint64_t{0};

// Refuses a message that would have to be held, if there is no room for that.
Refusal AdmitToHolding(Context& context, const v1::Message& message);

// Each entry comes with its half offset. Those for this outcome get the next offset of their topic,
// or are marked as held or as duplicates. Only a commit can be refused.
Refusal Place(Context& context, Entries& entries, bool commit);
// Adds nothing for a rollback that releases nothing.
void AddPlacements(Topics& topics, const records::Record& outcome,
                   google::protobuf::RepeatedPtrField<v1::Placement>& placements);

// Releases some of the held messages that may go now.
void ReleaseDue(Context& context);
Deadline NextRelease(const Context& context);

Refusal Recall(Context& context, const v1::RecallRequest& request, Call& call);

}  // namespace escrow::core
