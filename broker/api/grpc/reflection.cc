#include "broker/api/grpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/empty.pb.h>
#include <grpcpp/support/method_handler.h>

#include <set>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "broker/api/grpc/call.h"

namespace escrow::api {
namespace {

using google::protobuf::FileDescriptor;
using Fields = google::protobuf::UnknownFieldSet;

// Each holds one of gRPC's threads, and some have to stay free for health checks.
constexpr int kMaxReflectionStreams = 16;

// The field numbers of grpc.reflection.v1alpha, whose generated types gRPC does not install.
constexpr int kFileByName = 3;
constexpr int kFileOfSymbol = 4;
constexpr int kExtensionsOfType = 6;
constexpr int kListServices = 7;
constexpr int kOriginalRequest = 2;
constexpr int kFilesResponse = 4;
constexpr int kExtensionsResponse = 5;
constexpr int kServicesResponse = 6;
constexpr int kErrorResponse = 7;

void AddMessage(Fields& fields, int number, const Fields& content) {
  std::string bytes;
  static_cast<void>(content.SerializeToString(&bytes));
  fields.AddLengthDelimited(number, bytes);
}

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& seen,
                    Fields& files) {
  if (!seen.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  files.AddLengthDelimited(1, description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i)
    AddWithImports(*file.dependency(i), seen, files);
}

// Fills the response's content, and gives its field.
int FillResponse(int request_field, const std::string& name, Fields& content) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  if (request_field == kListServices) {
    for (const char* service : {"apache.rocketmq.v2.MessagingService", "escrow.v1.Admin",
                                "escrow.v1.Broker", "grpc.health.v1.Health"}) {
      Fields entry;
      entry.AddLengthDelimited(1, service);
      AddMessage(content, 1, entry);
    }
    return kServicesResponse;
  }
  if (request_field == kExtensionsOfType && pool.FindMessageTypeByName(name) != nullptr) {
    content.AddLengthDelimited(1, name);
    return kExtensionsResponse;
  }
  const FileDescriptor* file = request_field == kFileByName ? pool.FindFileByName(name)
                               : request_field == kFileOfSymbol
                                   ? pool.FindFileContainingSymbol(name)
                                   : nullptr;
  if (std::set<const FileDescriptor*> seen; file != nullptr) {
    AddWithImports(*file, seen, content);
    return kFilesResponse;
  }
  content.AddVarint(1, grpc::StatusCode::NOT_FOUND);
  content.AddLengthDelimited(2, "the broker has no such file, symbol or extension");
  return kErrorResponse;
}

// An `Empty` keeps all fields as unknown ones.
google::protobuf::Empty Reflect(const google::protobuf::Empty& request) {
  const auto& reflection = *google::protobuf::Empty::GetReflection();
  const Fields& asked = reflection.GetUnknownFields(request);
  int request_field = 0;
  std::string name;
  for (int i = 0; i < asked.field_count(); ++i) {
    const google::protobuf::UnknownField& field = asked.field(i);
    if (field.number() < kFileByName || field.type() != field.TYPE_LENGTH_DELIMITED) continue;
    request_field = field.number();
    name = field.length_delimited();
  }
  google::protobuf::Empty response;
  Fields& answer = *reflection.MutableUnknownFields(&response);
  AddMessage(answer, kOriginalRequest, asked);
  Fields content;
  const int field = FillResponse(request_field, name, content);
  AddMessage(answer, field, content);
  return response;
}

}  // namespace

Reflection::Reflection(std::function<AuthPolicy()> policy) : policy_(std::move(policy)) {
  namespace rpc = grpc::internal;
  AddMethod(new rpc::RpcServiceMethod(
      "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
      rpc::RpcMethod::BIDI_STREAMING,
      new rpc::BidiStreamingHandler<Reflection, grpc::ByteBuffer, grpc::ByteBuffer>(
          &Reflection::Answer, this)));
}

grpc::Status Reflection::Answer(grpc::ServerContext* context, Stream* stream) {
  const absl::StatusOr<KeyRef> key = Authenticate(
      policy_(), *context, [&] { return Claim::OfNative(HeaderOf(*context, "authorization")); });
  if (!key.ok()) return {grpc::StatusCode::UNAUTHENTICATED, std::string(key.status().message())};
  const absl::Cleanup leave = [this] { --streams_; };
  if (++streams_ > kMaxReflectionStreams) {
    return {grpc::StatusCode::RESOURCE_EXHAUSTED, "the broker takes at most 16 reflection streams"};
  }
  for (grpc::ByteBuffer bytes; stream->Read(&bytes);) {
    google::protobuf::Empty request;
    if (grpc::Status parsed = ParseSmallRequest(bytes, request); !parsed.ok()) return parsed;
    stream->Write(ToBuffer(Reflect(request)));
  }
  return grpc::Status::OK;
}

}  // namespace escrow::api
