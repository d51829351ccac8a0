// The heap. Half of what gRPC and Protobuf do is to allocate, so the broker links TCMalloc.
#pragma once

namespace escrow::host {

// Hands the pages that a burst has left free back to the system. For any thread.
void ReturnFreeMemory();

}  // namespace escrow::host
