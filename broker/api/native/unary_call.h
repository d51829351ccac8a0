// A unary call of escrow.v1: a session of one command.
#pragma once

#include "broker/api/grpc/raw_service.h"
#include "broker/api/session_table.h"

namespace escrow::api {

// Serves the method until the server shuts down. Its request must be one of `Command`'s.
void ServeUnary(const RawMethod& method, SessionTable& sessions);

}  // namespace escrow::api
