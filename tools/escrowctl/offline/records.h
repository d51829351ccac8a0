// The log's records, as the offline commands read and append them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "broker/core/records.h"
#include "storage/log_walk.h"

namespace escrow::ctl {

namespace records = v1::records;

inline constexpr std::uint32_t kHalfTopicId = core::Raw(core::kHalfTopic);
inline constexpr std::uint32_t kOpTopicId = core::Raw(core::kOpTopic);

// As in "00c0ffee00c0ffee-17".
std::string IdText(const records::Id& id);

absl::Status ParseRecord(const storage::LogSurvey& log, const storage::Item& item,
                         records::Record& record);

// Visits each offset that the record gives out or moves, with the place that the index will have
// for it. `owner` is null if the record does not tell.
using PlacementVisitor = absl::FunctionRef<void(const records::Entry&, const records::Id* owner)>;
void VisitPlacements(const records::Record& record, Extent extent, PlacementVisitor visit);

}  // namespace escrow::ctl
