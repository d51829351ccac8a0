#include "broker/api/native/native_api.h"

#include "broker/api/native/stream_call.h"
#include "broker/api/native/unary_call.h"

namespace escrow::api {

void NativeApi::Register(grpc::ServerBuilder& builder) {
  builder.RegisterService(&broker_);
  builder.RegisterService(&admin_);
}

void NativeApi::Serve(grpc::ServerCompletionQueue& queue, Switchboard& switchboard) {
  for (const auto& methods : {broker_.Methods(queue), admin_.Methods(queue)}) {
    for (const RawMethod& method : methods) {
      (method.descriptor->client_streaming() ? ServeStreams : ServeUnary)(method, switchboard);
    }
  }
}

}  // namespace escrow::api
