// The Session stream of escrow.v1: frames of commands in, frames of replies and checks out.
#pragma once

#include "broker/api/grpc/raw_service.h"
#include "broker/api/session_table.h"

namespace escrow::api {

// Serves the method until the server shuts down.
void ServeStreams(const RawMethod& method, SessionTable& sessions);

}  // namespace escrow::api
