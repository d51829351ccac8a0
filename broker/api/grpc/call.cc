#include "broker/api/grpc/call.h"

#include <glog/logging.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "broker/api/grpc/parsed_size.h"

namespace escrow::api {
namespace {

grpc::Status Measure(grpc::ByteBuffer& buffer, const google::protobuf::Message& request,
                     std::size_t& parsed_bytes) {
  if (!buffer.Valid()) return MalformedStatus();
  grpc::ProtoBufferReader reader(&buffer);
  const std::optional<std::size_t> size =
      ParsedSize(reader, buffer.Length(), *request.GetDescriptor());
  if (!size) return MalformedStatus();
  parsed_bytes = *size;
  if (parsed_bytes <= kMaxParsedBytes) return grpc::Status::OK;
  return {grpc::StatusCode::INVALID_ARGUMENT,
          absl::StrCat("the request has so many parts that it would take over ",
                       FormatByteSize(kMaxParsedBytes),
                       " of memory; send fewer messages, keys or receipts at once")};
}

}  // namespace

GrpcCall::GrpcCall(SessionTable& sessions)
    : sessions_(sessions),
      arrived_([this](bool ok) { OnArrived(ok); }),
      ended_([this](bool /*ok*/) { OnEnded(); }) {
  context_.AsyncNotifyWhenDone(&ended_);
}

void GrpcCall::OnArrived(bool ok) {
  // A call that never had a client gets no word of its end, and one that is cancelled at once may
  // get it first.
  if (ok) AwaitNextCall();
  if (!ok || has_ended_) {
    delete this;
    return;
  }
  has_arrived_ = true;
  peer_ = context_.peer();
  absl::StatusOr<KeyRef> verified =
      Authenticate(sessions_.policy(), context_, [&] { return ReadClaim(); });
  if (verified.ok()) {
    use_.emplace(peer_);
  } else {
    admitted_ = {grpc::StatusCode::UNAUTHENTICATED, std::string(verified.status().message())};
    LOG_EVERY_T(WARNING, 10) << "Refused a call from " << peer_ << ": "
                             << admitted_.error_message();
  }
  key_ = std::move(verified).value_or(SessionTable::KeyWithoutRights());
  session_ = sessions_.Open(*this, ClientName(), key_);
  Begin();
}

grpc::Status GrpcCall::WithErrorTrailer(const grpc::Status& unauthenticated) {
  context_.AddTrailingMetadata("escrow-error", v1::Error::Code_Name(v1::Error::UNAUTHENTICATED));
  return unauthenticated;
}

void GrpcCall::OnEnded() {
  has_ended_ = true;
  if (!has_arrived_) return;
  sessions_.Close(session_);
  OnDone();
  if (tags_out_ == 0) delete this;
}

Completion GrpcCall::Handler(Completion handler) {
  return [this, handler = std::move(handler)](bool ok) mutable {
    --tags_out_;
    if (!has_ended_) {
      handler(ok);
    } else if (tags_out_ == 0) {
      delete this;
    }
  };
}

void* GrpcCall::Tag(Completion& completion) {
  ++tags_out_;
  return &completion;
}

void* GrpcCall::WriteTag(Completion& completion) {
  is_writing_ = true;
  was_writing_at_last_sweep_ = false;
  return Tag(completion);
}

void GrpcCall::DropIfStalled() {
  if (std::exchange(was_writing_at_last_sweep_, is_writing_) && is_writing_) context_.TryCancel();
}

grpc::Status GrpcCall::ParseAndHold(grpc::ByteBuffer& buffer, google::protobuf::Message& request,
                                    bool is_new_work) {
  std::size_t bytes = 0;
  grpc::Status status = Measure(buffer, request, bytes);
  if (status.ok() && !sessions_.Hold(session_, bytes, is_new_work)) {
    status = {grpc::StatusCode::RESOURCE_EXHAUSTED,
              "the broker's memory for requests is used up; repeat, or raise --request-memory"};
  }
  if (status.ok() && !ParseBuffer(buffer, request)) status = MalformedStatus();
  buffer.Clear();
  return status;
}

grpc::Status GrpcCall::AdmitStream() {
  const core::Refusal refusal = sessions_.AdmitStream(session_);
  if (!refusal) return grpc::Status::OK;
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, refusal->message()};
}

absl::string_view HeaderOf(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// Plaintext is refused here and not at the socket, so that the client learns why, and so that
// health probes that cannot speak TLS still work.
absl::StatusOr<KeyRef> Authenticate(const AuthPolicy& policy, const grpc::ServerContext& context,
                                    absl::FunctionRef<Claim()> read_claim) {
  if (!policy.requires_tls && policy.keys == nullptr) return KeyRef();
  const std::vector<grpc::string_ref> security =
      context.auth_context()->FindPropertyValues(GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME);
  const bool over_tls = !security.empty() && security.front() == GRPC_SSL_TRANSPORT_SECURITY_TYPE;
  return Verify(policy, read_claim(), over_tls, absl::ToUnixMillis(absl::Now()));
}

grpc::Status ParseRequest(grpc::ByteBuffer& buffer, google::protobuf::Message& request) {
  if (std::size_t bytes = 0; buffer.Length() > kMaxParsedBytes / kMaxParsedPerByte) {
    if (grpc::Status measured = Measure(buffer, request, bytes); !measured.ok()) return measured;
  }
  return ParseBuffer(buffer, request) ? grpc::Status::OK : MalformedStatus();
}

grpc::Status ParseSmallRequest(grpc::ByteBuffer buffer, google::protobuf::MessageLite& request) {
  if (buffer.Length() > kKiB) {
    return {grpc::StatusCode::INVALID_ARGUMENT, "a request to this service may take 1KiB"};
  }
  return ParseBuffer(buffer, request) ? grpc::Status::OK : MalformedStatus();
}

bool ParseBuffer(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  if (!buffer.Valid()) return false;
  bool parsed = false;
  {
    grpc::ProtoBufferReader reader(&buffer);
    parsed = reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
  }
  buffer.Clear();
  return parsed;
}

grpc::Slice ToSlice(const google::protobuf::MessageLite& message) {
  grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<std::uint8_t*>(slice.begin()));
  return slice;
}

grpc::ByteBuffer ToBuffer(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice = ToSlice(message);
  return {&slice, 1};
}

grpc::Status MalformedStatus() {
  return {grpc::StatusCode::INVALID_ARGUMENT,
          "the request is not a valid Protobuf message; text fields must be UTF-8"};
}

grpc::Status SeveredStatus(const std::string& reason) {
  return {grpc::StatusCode::UNAVAILABLE, reason};
}

grpc::Status ShuttingDownStatus() {
  return {grpc::StatusCode::UNAVAILABLE, "the broker is shutting down"};
}

grpc::Status RevokedStatus() {
  return {grpc::StatusCode::UNAUTHENTICATED,
          "the stream's access key has been revoked or replaced"};
}

}  // namespace escrow::api
