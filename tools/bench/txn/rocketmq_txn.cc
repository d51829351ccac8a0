#include "tools/bench/txn/rocketmq_txn.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/async_unary_call.h>
#include <unistd.h>

#include <deque>
#include <optional>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "apache/rocketmq/v2/messaging.pb.h"
#include "sdk-common/src/credentials.h"

namespace escrow::bench {
namespace {

namespace rmq = apache::rocketmq::v2;
using grpc::internal::RpcMethod;

constexpr std::chrono::seconds kConnectTime{5};
// Pings notice a dead broker, at less cost than a timer for each call.
constexpr int kPingMs = 7000;

std::shared_ptr<grpc::Channel> OwnChannelTo(const std::string& address,
                                            const sdk::Credentials& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingMs);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  auto channel = credentials.NewChannel(address, arguments);
  channel->WaitForConnected(std::chrono::system_clock::now() + kConnectTime);
  return channel;
}

// What the chains of one connection share.
struct Link {
  std::shared_ptr<grpc::Channel> channel;
  std::string client_id;
  const sdk::Credentials& credentials;
  // Without credentials the group is the access key, so that no real producer is asked about these
  // halves.
  std::string authorization;
  RpcMethod send{"/apache.rocketmq.v2.MessagingService/SendMessage", RpcMethod::NORMAL_RPC,
                 channel};
  RpcMethod end{"/apache.rocketmq.v2.MessagingService/EndTransaction", RpcMethod::NORMAL_RPC,
                channel};
  std::uint64_t sent = 0;
};

// Runs on the queue's thread, and is the tag of its calls.
class RocketMqChain {
 public:
  struct Shared {
    grpc::CompletionQueue queue;
    Run& run;
    Ledger* ledger;
    rmq::SendMessageRequest half;
    LoadResult result;
  };

  RocketMqChain(Shared& shared, Link& link) : shared_(shared), link_(link) {
    *commit_.mutable_topic() = shared.half.messages(0).topic();
    commit_.set_resolution(rmq::EndTransactionRequest::COMMIT);
    commit_.set_source(rmq::EndTransactionRequest::SOURCE_CLIENT);
  }

  void Begin(Clock::time_point now) {
    began_ = now;
    is_committing_ = false;
    commit_.set_message_id(absl::StrCat(++link_.sent));
    shared_.half.mutable_messages(0)->mutable_system_properties()->set_message_id(
        commit_.message_id());
    Call(link_.send, shared_.half, prepared_);
  }

  void OnReply() {
    const rmq::Status& answer = is_committing_ ? committed_.status() : prepared_.status();
    if (!status_.ok() || answer.code() != rmq::OK) {
      if (is_committing_ && !status_.ok()) ++shared_.result.unknown;
      return shared_.run.EndChain(absl::UnknownError(
          absl::CHexEscape(status_.ok() ? answer.message() : status_.error_message())));
    }
    is_committing_ ? OnCommitted() : OnPrepared();
  }

 private:
  void OnPrepared() {
    if (prepared_.entries().empty()) {
      return shared_.run.EndChain(absl::UnknownError("the reply to a half has no entry"));
    }
    commit_.set_transaction_id(prepared_.entries(0).transaction_id());
    if (shared_.ledger != nullptr) shared_.ledger->Prepared(commit_.transaction_id());
    is_committing_ = true;
    Call(link_.end, commit_, committed_);
  }

  void OnCommitted() {
    const Clock::time_point now = Clock::now();
    shared_.result.latencies.Record(now - began_);
    shared_.run.CountOne();
    if (shared_.ledger != nullptr) shared_.ledger->Committed(commit_.transaction_id());
    shared_.run.ShouldGoOn(now) ? Begin(now) : shared_.run.EndChain(absl::OkStatus());
  }

  // The reader lives in the call's arena, and goes with the context.
  template <typename Request, typename Response>
  void Call(const RpcMethod& method, const Request& request, Response& response) {
    using google::protobuf::MessageLite;
    grpc::ClientContext& context = context_.emplace();
    context.AddMetadata("x-mq-client-id", link_.client_id);
    link_.credentials.has_key() ? link_.credentials.SignAsRocketMq(context)
                                : context.AddMetadata("authorization", link_.authorization);
    auto* reader =
        grpc::internal::ClientAsyncResponseReaderHelper::Create<Response, Request, MessageLite,
                                                                MessageLite>(
            link_.channel.get(), &shared_.queue, method, &context, request);
    reader->StartCall();
    reader->Finish(&response, &status_, this);
  }

  Shared& shared_;
  Link& link_;
  Clock::time_point began_;
  bool is_committing_ = false;
  std::optional<grpc::ClientContext> context_;
  grpc::Status status_;
  rmq::SendMessageResponse prepared_;
  rmq::EndTransactionRequest commit_;
  rmq::StatusResponse committed_;
};

}  // namespace

LoadResult DriveRocketMq(const TxnOptions& options, Run& run, Ledger* ledger) {
  const absl::StatusOr<sdk::Credentials> credentials = sdk::Credentials::Load(options.connection);
  if (!credentials.ok()) return {.status = credentials.status()};
  std::deque<Link> links;
  while (links.size() < options.connections) {
    links.push_back({.channel = OwnChannelTo(options.brokers.front(), *credentials),
                     .client_id = absl::StrCat("escrow-bench@", ::getpid(), "@", links.size(), "@",
                                               Clock::now().time_since_epoch().count()),
                     .credentials = *credentials,
                     .authorization = "MQv2-HMAC-SHA1 Credential=" + options.group});
  }
  RocketMqChain::Shared shared{.queue = grpc::CompletionQueue(), .run = run, .ledger = ledger};
  rmq::Message& half = *shared.half.add_messages();
  half.mutable_topic()->set_name(options.topic);
  half.mutable_system_properties()->set_message_type(rmq::TRANSACTION);
  half.set_body(RandomBody(options.size));

  std::deque<RocketMqChain> chains;
  while (chains.size() < options.in_flight) {
    chains.emplace_back(shared, links[chains.size() % links.size()]).Begin(Clock::now());
  }
  std::thread poller([&] {
    void* tag = nullptr;
    for (bool ok = false; shared.queue.Next(&tag, &ok);)
      static_cast<RocketMqChain*>(tag)->OnReply();
  });
  const absl::Status status = run.Await("committed");
  shared.queue.Shutdown();
  poller.join();
  shared.result.status = status;
  return std::move(shared.result);
}

}  // namespace escrow::bench
