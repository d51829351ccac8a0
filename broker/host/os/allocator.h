// The heap: TCMalloc's, since gRPC and Protobuf allocate at every step, or else a sanitizer's.
#pragma once

namespace escrow::host {

// Gives up the free memory that the calling thread keeps for itself.
void EmptyThreadCache();
// Does that too, and hands all free pages back to the system. It may take long.
void ReturnFreeMemory();

}  // namespace escrow::host
