// What the broker's own log says about the records that it writes.
#pragma once

#include "broker/core/records.h"

namespace escrow::runtime {

// Mentions what an operator would want to hear of, and never a message's content.
void Comment(const v1::records::Record& record);

}  // namespace escrow::runtime
