// Serves a generated service's methods as bytes, so that one class can handle them all.
#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

namespace escrow::api {

using RawResponder = grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>;
using RawStream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// One method of a service, on the broker's queue.
struct RawMethod {
  class Source {
   public:
    virtual ~Source() = default;
    virtual void AwaitUnary(const RawMethod& method, grpc::ServerContext& context,
                            grpc::ByteBuffer& request, RawResponder& responder, void* tag) = 0;
    virtual void AwaitStream(const RawMethod& method, grpc::ServerContext& context,
                             RawStream& stream, void* tag) = 0;
  };

  Source* source = nullptr;
  const google::protobuf::MethodDescriptor* descriptor = nullptr;
  grpc::ServerCompletionQueue* queue = nullptr;
};

template <typename Generated>
class RawService final : public Generated::Service, public RawMethod::Source {
 public:
  RawService() {
    for (int i = 0; i < descriptor_->method_count(); ++i) this->MarkMethodRaw(i);
  }

  std::vector<RawMethod> Methods(grpc::ServerCompletionQueue& queue) {
    std::vector<RawMethod> methods(descriptor_->method_count());
    for (int i = 0; i < descriptor_->method_count(); ++i) {
      methods[i] = {this, descriptor_->method(i), &queue};
    }
    return methods;
  }

  void AwaitUnary(const RawMethod& method, grpc::ServerContext& context, grpc::ByteBuffer& request,
                  RawResponder& responder, void* tag) override {
    this->RequestAsyncUnary(method.descriptor->index(), &context, &request, &responder,
                            method.queue, method.queue, tag);
  }

  void AwaitStream(const RawMethod& method, grpc::ServerContext& context, RawStream& stream,
                   void* tag) override {
    this->RequestAsyncBidiStreaming(method.descriptor->index(), &context, &stream, method.queue,
                                    method.queue, tag);
  }

 private:
  const google::protobuf::ServiceDescriptor* descriptor_ =
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
          Generated::service_full_name());
};

}  // namespace escrow::api
