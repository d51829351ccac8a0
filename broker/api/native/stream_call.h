// The Session stream of escrow.v1: frames of commands in, frames of replies and checks out.
#pragma once

#include "broker/api/raw_service.h"
#include "broker/api/switchboard.h"

namespace escrow::api {

// Serves the method until the server shuts down.
void ServeStreams(const RawMethod& method, Switchboard& switchboard);

}  // namespace escrow::api
