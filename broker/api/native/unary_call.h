// A unary call of escrow.v1: a session of one command.
#pragma once

#include "broker/api/raw_service.h"
#include "broker/api/switchboard.h"

namespace escrow::api {

// Serves the method until the server shuts down. Its request must be one of `Command`'s.
void ServeUnary(const RawMethod& method, Switchboard& switchboard);

}  // namespace escrow::api
