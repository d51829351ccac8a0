// Each of these has a file of its own. None starts anything before `Start`.
#pragma once

#include <memory>
#include <string>

#include "tools/bench/compare/contender.h"

namespace escrow::bench {

// `name` is a protocol of `escrow-bench txn`, or "unawaited" for its flag of that name.
std::unique_ptr<Contender> NewEscrow(const CompareOptions& options, const std::string& name);
std::unique_ptr<Contender> NewRabbitMq(const CompareOptions& options, Table table);
std::unique_ptr<Contender> NewPostgres(const CompareOptions& options);
std::unique_ptr<Contender> NewDiskLimit(const CompareOptions& options);
std::unique_ptr<Contender> NewGrpcLimit();

// The gRPC limit runs this program again with this flag and an address, to be its server.
inline constexpr const char* kServeGrpcFlag = "--serve-grpc";
// Returns only if it cannot listen.
void ServeBareGrpc(const std::string& address);

}  // namespace escrow::bench
