// Finds the messages that a trace asks for.
#pragma once

#include "broker/core/trace/page.h"

namespace escrow::core {

Refusal Trace(const TraceSources& sources, const v1::TraceRequest& request, Call& call);

}  // namespace escrow::core
