// A unary call: a session of at most one command.
#include "broker/api/rocketmq/grpc/calls.h"

namespace escrow::api::rocketmq {
namespace {

class UnaryCall final : public ClientCall {
 public:
  explicit UnaryCall(const MethodContext& method_context) : ClientCall(method_context) {
    method().source->AwaitUnary(method(), context(), request_, responder_, ArrivalTag());
  }

  void Resume() override {
    if (sessions().is_draining()) return Fail(ShuttingDownStatus());
    if (!service().HasRoom(session())) return sessions().WaitForRoom(session());
    if (handler_ == nullptr) {
      handler_ = method_context().new_handler();
      const grpc::Status parsed =
          ParseAndHold(request_, handler_->request(), handler_->is_new_work());
      if (!parsed.ok()) return Fail(parsed);
    }
    Client* client = nullptr;
    if (const Refusal refusal = FindClient(client)) return Respond(refusal);
    RequestContext request{caller(), *client, clients(), session(), method_context().routes};
    const Refusal refusal = handler_->Begin(request);
    if (request.postponed) return;
    if (refusal || request.command.request_case() == v1::Command::REQUEST_NOT_SET) {
      return Respond(refusal);
    }
    Execute(request.command);
  }

  void Receive(Effect&& effect) override {
    method_context().coalescer->BeforeReply(ConnectionUse::PortOf(peer()));
    Respond(handler_->Complete(std::get<v1::Reply>(effect.message)));
  }

  void Sever(const std::string& reason) override {
    if (!is_writing()) Fail(SeveredStatus(reason));
  }

 private:
  void AwaitNextCall() override { new UnaryCall(method_context()); }
  void Begin() override { Resume(); }

  void Respond(const Refusal& refusal) {
    responder_.Finish(ToBuffer(handler_->Respond(refusal ? *refusal : StatusOf(rmq::OK))),
                      grpc::Status::OK, WriteTag(finished_));
  }

  void Fail(const grpc::Status& status) { responder_.FinishWithError(status, WriteTag(finished_)); }

  grpc::ByteBuffer request_;
  RawResponder responder_{&context()};
  std::unique_ptr<UnaryHandler> handler_;
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeUnary(const MethodContext& method_context) { new UnaryCall(method_context); }

}  // namespace escrow::api::rocketmq
