#include "tools/bench/broker/probe.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/status_macros.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "escrow/v1/broker.grpc.pb.h"

namespace escrow::bench {

using Admin = v1::Admin::Stub;

struct Probe::Link {
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Admin::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                const Request& request) {
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
    call.set_wait_for_ready(true);
    Response response;
    const grpc::Status status = (Admin(channel).*method)(&call, request, &response);
    if (!status.ok()) return absl::InternalError(status.error_message());
    return response;
  }

  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext stream_context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ClientFrame, v1::ServerFrame>> stream;
};

Probe::Probe(const std::string& address) : link_(std::make_unique<Link>()) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  link_->channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

Probe::~Probe() {
  if (link_->stream) link_->stream_context.TryCancel();
}

absl::StatusOr<Probe::Totals> Probe::GetTotals() {
  ESCROW_ASSIGN_OR_RETURN(const auto reply, link_->Call(&Admin::GetStatus, v1::GetStatusRequest()));
  return Totals{reply.undecided(), reply.topics(), reply.storage().log_bytes()};
}

absl::Status Probe::InitCluster() {
  return link_->Call(&Admin::InitCluster, v1::InitClusterRequest()).status();
}

std::optional<std::uint64_t> Probe::EpochIfLeading(std::size_t in_sync) {
  const auto reply = link_->Call(&Admin::GetCluster, v1::GetClusterRequest());
  if (!reply.ok() || reply->leader() != reply->node() || !reply->outage().empty())
    return std::nullopt;
  const auto keeps_up = [](const v1::NodeInfo& node) { return node.in_sync() && node.connected(); };
  if (std::cmp_not_equal(std::ranges::count_if(reply->nodes(), keeps_up), in_sync))
    return std::nullopt;
  return reply->epoch();
}

absl::StatusOr<std::uint64_t> Probe::CountListed(const Listing& listing) {
  v1::ListTransactionsRequest request;
  request.set_page_size(1000);
  request.set_topic(listing.topic);
  if (listing.without_parked) request.set_state(v1::TRANSACTION_STATE_PENDING);
  std::uint64_t count = 0;
  do {
    ESCROW_ASSIGN_OR_RETURN(const auto page, link_->Call(&Admin::ListTransactions, request));
    count += page.transactions_size();
    request.set_page_token(page.next_page_token());
  } while (!listing.first_page_only && !request.page_token().empty());
  return count;
}

absl::StatusOr<std::uint64_t> Probe::CountMessages(const std::string& topic) {
  v1::GetTopicRequest request;
  request.set_name(topic);
  ESCROW_ASSIGN_OR_RETURN(const auto reply, link_->Call(&Admin::GetTopic, request));
  return reply.topic().messages();
}

absl::Status Probe::CreateTopic(const std::string& topic) {
  v1::CreateTopicRequest request;
  request.set_name(topic);
  return link_->Call(&Admin::CreateTopic, request).status();
}

absl::Status Probe::CreateGroup(const std::string& group, const std::string& topic) {
  ESCROW_RETURN_IF_ERROR(CreateTopic(topic));
  v1::CreateGroupRequest create_group;
  create_group.set_group(group);
  create_group.set_topic(topic);
  return link_->Call(&Admin::CreateGroup, create_group).status();
}

absl::Status Probe::PullAndNeverRead(const std::string& group, const std::string& topic) {
  constexpr int kPulls = 16384;
  v1::ClientFrame frame;
  while (frame.commands_size() < kPulls) {
    v1::PullRequest& pull = *frame.add_commands()->mutable_pull();
    pull.set_group(group);
    pull.set_topic(topic);
    pull.set_max_messages(4096);
    pull.set_max_bytes(4 << 20);
    pull.set_wait_ms(300'000);
  }
  link_->stream_context.set_wait_for_ready(true);
  link_->stream = v1::Broker::Stub(link_->channel).Session(&link_->stream_context);
  if (link_->stream->Write(frame)) return absl::OkStatus();
  return absl::InternalError("the broker did not take the pulls");
}

}  // namespace escrow::bench
