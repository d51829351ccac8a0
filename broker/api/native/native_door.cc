#include "broker/api/native/native_door.h"

#include "broker/api/native/stream_call.h"
#include "broker/api/native/unary_call.h"

namespace escrow::api {

void NativeDoor::Register(grpc::ServerBuilder& builder) {
  builder.RegisterService(&broker_);
  builder.RegisterService(&admin_);
}

void NativeDoor::Serve(grpc::ServerCompletionQueue& queue) {
  for (const auto& methods : {broker_.Methods(queue), admin_.Methods(queue)}) {
    for (const RawMethod& method : methods) {
      (method.descriptor->client_streaming() ? ServeStreams : ServeUnary)(method, sessions_);
    }
  }
}

}  // namespace escrow::api
