#include "broker/api/native/unary_call.h"

#include <glog/logging.h>

#include "broker/api/grpc/call.h"

namespace escrow::api {
namespace {

using google::protobuf::FieldDescriptor;

grpc::StatusCode StatusCodeOf(v1::Error::Code code) {
  switch (code) {
    case v1::Error::INVALID_ARGUMENT:
    case v1::Error::TOO_LARGE:
    case v1::Error::INVALID_FILTER:
      return grpc::StatusCode::INVALID_ARGUMENT;
    case v1::Error::TOPIC_NOT_FOUND:
    case v1::Error::GROUP_NOT_FOUND:
    case v1::Error::TRANSACTION_NOT_FOUND:
      return grpc::StatusCode::NOT_FOUND;
    case v1::Error::STALE_ID:
    case v1::Error::LEASE_LOST:
    case v1::Error::TOO_LATE:
    case v1::Error::INCOMPLETE:
    case v1::Error::FENCED:
    case v1::Error::IN_USE:
      return grpc::StatusCode::FAILED_PRECONDITION;
    case v1::Error::UNAUTHENTICATED:
      return grpc::StatusCode::UNAUTHENTICATED;
    case v1::Error::PERMISSION_DENIED:
      return grpc::StatusCode::PERMISSION_DENIED;
    case v1::Error::CONFLICT:
      return grpc::StatusCode::ABORTED;
    case v1::Error::LIMIT_REACHED:
    case v1::Error::STORAGE_FULL:
      return grpc::StatusCode::RESOURCE_EXHAUSTED;
    case v1::Error::RETRY_LATER:
      return grpc::StatusCode::UNAVAILABLE;
    case v1::Error::DAMAGED:
      return grpc::StatusCode::DATA_LOSS;
    case v1::Error::UNSUPPORTED:
      return grpc::StatusCode::UNIMPLEMENTED;
    default:
      return grpc::StatusCode::UNKNOWN;
  }
}

const FieldDescriptor& CommandFieldFor(const google::protobuf::MethodDescriptor& method) {
  const google::protobuf::Descriptor& command = *v1::Command::descriptor();
  for (int i = 0; i < command.field_count(); ++i) {
    if (command.field(i)->message_type() == method.input_type()) return *command.field(i);
  }
  LOG(FATAL) << method.full_name() << " has no command";
}

class UnaryCall final : public GrpcCall {
 public:
  UnaryCall(const RawMethod& method, const FieldDescriptor& field, SessionTable& sessions)
      : GrpcCall(sessions), method_(method), field_(field) {
    method.source->AwaitUnary(method, context(), request_, responder_, ArrivalTag());
  }

  void Resume() override {
    if (sessions().is_draining()) return Fail(ShuttingDownStatus());
    if (!service().HasRoom(session())) return sessions().WaitForRoom(session());
    v1::Command command;
    const grpc::Status parsed =
        ParseRequest(request_, *v1::Command::GetReflection()->MutableMessage(&command, &field_));
    if (!parsed.ok()) return Fail(parsed);
    if (command.pull().return_on_disconnect() || command.extend().return_on_disconnect()) {
      context().AddTrailingMetadata("escrow-error", "INVALID_ARGUMENT");
      return Fail({grpc::StatusCode::INVALID_ARGUMENT,
                   "return_on_disconnect would end the leases with this call; use the stream"});
    }
    // A call that ends with its reply cannot be asked anything.
    if (command.has_register_producer()) {
      command.mutable_register_producer()->clear_max_checks_in_flight();
    }
    Execute(command);
  }

  void Receive(Effect&& effect) override {
    const v1::Reply& reply = std::get<v1::Reply>(effect.message);
    if (reply.has_error()) {
      context().AddTrailingMetadata("escrow-error", v1::Error::Code_Name(reply.error().code()));
      return Fail({StatusCodeOf(reply.error().code()), reply.error().message()});
    }
    const FieldDescriptor* response = v1::Reply::descriptor()->FindFieldByNumber(field_.number());
    responder_.Finish(ToBuffer(v1::Reply::GetReflection()->GetMessage(reply, response)),
                      grpc::Status::OK, WriteTag(finished_));
  }

  void Sever(const std::string& reason) override {
    if (!is_writing()) Fail(SeveredStatus(reason));
  }

 private:
  void AwaitNextCall() override { new UnaryCall(method_, field_, sessions()); }
  void Begin() override { admitted().ok() ? Resume() : Fail(WithErrorTrailer(admitted())); }
  void Fail(const grpc::Status& status) { responder_.FinishWithError(status, WriteTag(finished_)); }

  const RawMethod method_;
  const FieldDescriptor& field_;
  grpc::ByteBuffer request_;
  RawResponder responder_{&context()};
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeUnary(const RawMethod& method, SessionTable& sessions) {
  new UnaryCall(method, CommandFieldFor(*method.descriptor), sessions);
}

}  // namespace escrow::api
