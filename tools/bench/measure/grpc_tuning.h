// Keeps the load cheap, since it shares its cores with the broker.
#pragma once

namespace escrow::bench {

// Debian's Abseil tracks the order of all locks, which slows gRPC down.
void IgnoreLockOrder();

// Before the first use of gRPC, and of threads.
void TuneGrpcForClients();

}  // namespace escrow::bench
