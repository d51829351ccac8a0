// The broker's counters, which follow from the records that it writes.
#pragma once

#include "broker/core/base/records.h"

namespace escrow::runtime {

v1::Counters StartCounting(std::int64_t now_ms);
void Count(const v1::records::Record& record, v1::Counters& counters);

}  // namespace escrow::runtime
