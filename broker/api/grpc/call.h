// What the calls of every gRPC service share: their lifetime and their session.
#pragma once

#include <grpcpp/grpcpp.h>

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "broker/api/auth/signature.h"
#include "broker/api/connection_use.h"
#include "broker/api/grpc/completion.h"
#include "broker/api/session_table.h"

namespace escrow::api {

// Empty if there is none.
absl::string_view HeaderOf(const grpc::ServerContext& context, const char* name);

// Lives on the heap, and deletes itself once gRPC has ended the call and returned all its tags.
class GrpcCall : public Endpoint {
 public:
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;

  void DropIfStalled() final;
  void Drop() final { context_.TryCancel(); }

 protected:
  explicit GrpcCall(SessionTable& sessions);

  // The tag with which to ask gRPC for a client.
  void* ArrivalTag() { return &arrived_; }
  // Has a new call wait for the next client.
  virtual void AwaitNextCall() = 0;
  // The client has come. Gives the name by which operators know it.
  virtual std::string ClientName() { return peer_; }
  // What its headers say of its access key.
  virtual Claim ReadClaim() { return Claim::OfNative(HeaderOf(context_, "authorization")); }
  // Its session is open, though one that is not `admitted()` may do nothing.
  virtual void Begin() = 0;
  // The call has ended, in whatever way, and its session is closed.
  virtual void OnDone() {}

  // Makes a completion that calls `handler`, unless the call has ended.
  Completion Handler(Completion handler);
  // Each operation that is started passes its completion through one of these.
  void* Tag(Completion& completion);
  void* WriteTag(Completion& completion);
  bool is_writing() const { return is_writing_; }
  void OnWriteEnded() { is_writing_ = false; }

  // For a request that stays parsed until the call ends, or until the next one.
  grpc::Status ParseAndHold(grpc::ByteBuffer& buffer, google::protobuf::Message& request,
                            bool is_new_work);
  // RESOURCE_EXHAUSTED if the call may not stay open as a stream.
  grpc::Status AdmitStream();
  void Execute(v1::Command& command) { sessions_.Execute(session_, command, peer_); }

  grpc::ServerContext& context() { return context_; }
  SessionTable& sessions() { return sessions_; }
  runtime::Service& service() { return sessions_.service(); }
  SessionId session() const { return session_; }
  const std::string& peer() const { return peer_; }
  // OK, or UNAUTHENTICATED with the reason.
  const grpc::Status& admitted() const { return admitted_; }
  const KeyRef& key() const { return key_; }
  // Names the refusal's code in the trailer, as is done for the core's refusals.
  grpc::Status WithErrorTrailer(const grpc::Status& unauthenticated);

 private:
  void OnArrived(bool ok);
  void OnEnded();

  SessionTable& sessions_;
  grpc::ServerContext context_;
  SessionId session_{};
  std::string peer_;
  // A caller that is not admitted has no claim to its connection.
  std::optional<ConnectionUse> use_;
  grpc::Status admitted_;
  KeyRef key_;
  Completion arrived_;
  Completion ended_;
  int tags_out_ = 0;
  bool has_arrived_ = false;
  bool has_ended_ = false;
  bool is_writing_ = false;
  bool was_writing_at_last_sweep_ = false;
};

// As Verify(), for a call that has arrived. The claim is read only if the policy needs it.
absl::StatusOr<KeyRef> Authenticate(const AuthPolicy& policy, const grpc::ServerContext& context,
                                    absl::FunctionRef<Claim()> read_claim);

// Fails if the bytes are not such a message.
bool ParseBuffer(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);
// For what a client has sent. Also fails if it would take too much memory once parsed.
grpc::Status ParseRequest(grpc::ByteBuffer& buffer, google::protobuf::Message& request);
// For health and reflection, which run on gRPC's threads. Their requests may take 1 KiB.
grpc::Status ParseSmallRequest(grpc::ByteBuffer buffer, google::protobuf::MessageLite& request);
grpc::Slice ToSlice(const google::protobuf::MessageLite& message);
grpc::ByteBuffer ToBuffer(const google::protobuf::MessageLite& message);

grpc::Status MalformedStatus();
grpc::Status ShuttingDownStatus();
grpc::Status SeveredStatus(const std::string& reason);
grpc::Status RevokedStatus();

}  // namespace escrow::api
