#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/status_macros.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "escrow/v1/broker.grpc.pb.h"
#include "grpcpp/channel.h"
#include "sdk-common/src/credentials.h"

namespace escrow::ctl {

using Admin = v1::Admin::Stub;
using Broker = v1::Broker::Stub;

template <typename Stub, typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

struct ClientOptions {
  // One, or several with commas between.
  std::string address = "127.0.0.1:8081";
  // For connecting, and for each call.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  // Only its access key and TLS count.
  ConnectionOptions credentials;
};

// The broker's reason for a failure of `Client`, or CODE_UNSPECIFIED if it was no refusal.
v1::Error::Code RefusalCode(const absl::Status& status);

// Blocking calls to a broker, which is dialled at the first of them and after a lost connection.
// Failures are those of failure.h.
class Client {
 public:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}

  const std::string& address() const { return options_.address; }
  const ClientOptions& options() const { return options_; }

  // `wait` is how long the request asks the broker to wait, and is added to the time-out.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Stub, Request, Response> method, const Request& request,
                                std::chrono::milliseconds wait = {}) {
    return Invoke(method, request, wait, "");
  }

  // For a call that changes something: if its reply is lost, the error says that the outcome is
  // unknown, and then gives `remedy`.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Change(Method<Stub, Request, Response> method, const Request& request,
                                  const std::string& remedy = "It is safe to repeat the command.") {
    return Invoke(method, request, {}, " The outcome is unknown. " + remedy);
  }

  // Hands each page of a list to `visit`, which returns StatusOr<bool>: whether to go on.
  template <typename Request, typename Response, typename Visit>
  absl::Status ForEachPage(Method<Admin, Request, Response> method, Request request, Visit visit) {
    constexpr std::uint32_t kLargestPage = 1000;
    request.set_page_size(kLargestPage);
    while (true) {
      ESCROW_ASSIGN_OR_RETURN(const Response page, Call(method, request));
      ESCROW_ASSIGN_OR_RETURN(const bool wants_more, visit(page));
      if (!wants_more || page.next_page_token().empty()) return absl::OkStatus();
      request.set_page_token(page.next_page_token());
    }
  }

 private:
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Invoke(Method<Stub, Request, Response> method, const Request& request,
                                  std::chrono::milliseconds wait, const std::string& if_lost) {
    if (!channel_) ESCROW_RETURN_IF_ERROR(Connect());
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + options_.timeout + wait);
    credentials_.Sign(call);
    Stub stub(channel_);
    Response response;
    const grpc::Status status = (stub.*method)(&call, request, &response);
    // The next call dials at once, where gRPC would back off for up to two minutes, or stay with a
    // node that hangs.
    if (status.error_code() == grpc::UNAVAILABLE ||
        status.error_code() == grpc::DEADLINE_EXCEEDED) {
      channel_.reset();
    }
    if (!status.ok()) return Explain(status, call, if_lost);
    return response;
  }

  absl::Status Connect();
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const std::string& address,
                                                      std::chrono::milliseconds timeout) const;
  bool CanServe(const std::shared_ptr<grpc::Channel>& channel,
                std::chrono::milliseconds timeout) const;
  absl::Status Explain(const grpc::Status& status, const grpc::ClientContext& call,
                       const std::string& if_lost) const;

  ClientOptions options_;
  sdk::Credentials credentials_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string connected_to_;
};

}  // namespace escrow::ctl
