#include "tools/escrowctl/client/pipeline.h"

#include <thread>

namespace escrow::ctl {
namespace {

// Makes a stream of one frame look like a unary call, so that `Client` can make it.
class FrameStub {
 public:
  explicit FrameStub(const std::shared_ptr<grpc::Channel>& channel) : broker_(channel) {}

  grpc::Status Exchange(grpc::ClientContext* call, const v1::ClientFrame& frame,
                        v1::ServerFrame* replies) {
    const auto stream = broker_.Session(call);
    stream->WriteLast(frame, grpc::WriteOptions());
    for (v1::ServerFrame part; stream->Read(&part);) {
      for (v1::Reply& reply : *part.mutable_replies()) *replies->add_replies() = std::move(reply);
    }
    grpc::Status status = stream->Finish();
    if (!status.ok() || replies->replies_size() == frame.commands_size()) return status;
    return {grpc::UNAVAILABLE, "the stream ended early"};
  }

 private:
  Broker broker_;
};

}  // namespace

absl::StatusOr<std::vector<v1::Reply>> CallAll(Client& client, std::vector<v1::Command> commands) {
  constexpr int kTries = 8;
  std::vector<v1::Reply> replies(commands.size());
  v1::ClientFrame frame;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    commands[i].set_request_id(i);
    *frame.add_commands() = commands[i];
  }
  for (int tried = 0; tried < kTries && !frame.commands().empty(); ++tried) {
    if (tried > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5 << tried));
    ESCROW_ASSIGN_OR_RETURN(v1::ServerFrame answered, client.Call(&FrameStub::Exchange, frame));
    frame.Clear();
    for (v1::Reply& reply : *answered.mutable_replies()) {
      const std::uint64_t rank = reply.request_id();
      if (rank >= commands.size())
        return absl::InternalError("the broker's reply fits no request.");
      if (reply.error().code() == v1::Error::RETRY_LATER) *frame.add_commands() = commands[rank];
      replies[rank] = std::move(reply);
    }
  }
  return replies;
}

}  // namespace escrow::ctl
