#include "tools/escrowctl/console/broker_calls.h"

#include <functional>
#include <map>

#include "google/protobuf/util/json_util.h"
#include "tools/escrowctl/console/site.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/operator_name.h"
#include "tools/escrowctl/output.h"

namespace escrow::ctl {
namespace {

struct PageCall {
  bool changes = false;
  std::function<absl::StatusOr<std::string>(Client&, const std::string& json,
                                            const std::string& operator_name)>
      run;
};

absl::Status ParsePageRequest(const std::string& json, google::protobuf::Message& request) {
  const auto parsed = google::protobuf::util::JsonStringToMessage(json, &request);
  if (parsed.ok()) return absl::OkStatus();
  return BadUsage("the request is malformed: ", parsed.message().ToString());
}

absl::StatusOr<std::string> PrintForPage(const google::protobuf::Message& response) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto printed = google::protobuf::util::MessageToJsonString(response, &json, options);
  if (printed.ok()) return json;
  return Refused("the broker's reply cannot be shown: ", printed.message().ToString());
}

// A request that names an operator changes something. The page does not get to choose the name.
template <typename Stub, typename Request, typename Response>
PageCall Exposed(Method<Stub, Request, Response> method) {
  static constexpr bool kChanges = requires(Request request) { request.operator_name(); };
  const auto run = [method](Client& client, const std::string& json,
                            const std::string& operator_name) -> absl::StatusOr<std::string> {
    Request request;
    ESCROW_RETURN_IF_ERROR(ParsePageRequest(json, request));
    if constexpr (kChanges) request.set_operator_name(operator_name);
    ESCROW_ASSIGN_OR_RETURN(const Response response,
                            kChanges ? client.Change(method, request, "It is safe to repeat.")
                                     : client.Call(method, request));
    return PrintForPage(response);
  };
  return {.changes = kChanges, .run = run};
}

const std::map<std::string, PageCall>& PageCalls() {
  static const std::map<std::string, PageCall> calls = {
      {"GetStatus", Exposed(&Admin::GetStatus)},
      {"CountTransactions", Exposed(&Admin::CountTransactions)},
      {"ListTransactions", Exposed(&Admin::ListTransactions)},
      {"FindTransactions", Exposed(&Admin::FindTransactions)},
      {"GetTransaction", Exposed(&Admin::GetTransaction)},
      {"ForceDecision", Exposed(&Admin::ForceDecision)},
      {"CheckNow", Exposed(&Admin::CheckNow)},
      {"ListConflicts", Exposed(&Admin::ListConflicts)},
      {"Resend", Exposed(&Admin::Resend)},
      {"ListProducerGroups", Exposed(&Admin::ListProducerGroups)},
      {"ListBranches", Exposed(&Admin::ListBranches)},
      {"GetBranch", Exposed(&Admin::GetBranch)},
      {"ForceBranch", Exposed(&Admin::ForceBranch)},
      {"ListTopics", Exposed(&Admin::ListTopics)},
      {"ListGroups", Exposed(&Admin::ListGroups)},
      {"Read", Exposed(&Broker::Read)},
      {"Redrive", Exposed(&Admin::Redrive)},
      {"ListAudit", Exposed(&Admin::ListAudit)},
  };
  return calls;
}

HttpReply ExplainToPage(const absl::Status& status) {
  const std::string message(status.message());
  const v1::Error::Code code = RefusalCode(status);
  if (code == v1::Error::UNAUTHENTICATED || code == v1::Error::PERMISSION_DENIED) {
    return HttpFailure(403, "DENIED", message);
  }
  if (code != v1::Error::CODE_UNSPECIFIED) {
    return HttpFailure(409, v1::Error::Code_Name(code), message);
  }
  if (absl::IsInvalidArgument(status)) return HttpFailure(400, "MALFORMED", message);
  return HttpFailure(502, absl::IsUnavailable(status) ? "BROKER_DOWN" : "FAILED", message);
}

}  // namespace

BrokerCalls::BrokerCalls(Client client, bool read_only)
    : prototype_(std::move(client)), read_only_(read_only), operator_name_(OperatorName()) {}

HttpReply BrokerCalls::Answer(const std::string& name, const std::string& json) {
  if (name == "GetConsole") {
    const Json console = {{"broker", prototype_.address()},
                          {"operator_name", operator_name_},
                          {"read_only", read_only_}};
    return {.body = console.dump()};
  }
  const auto call = PageCalls().find(name);
  if (call == PageCalls().end()) {
    return HttpFailure(404, "NOT_FOUND", "The console does not make this call.");
  }
  if (call->second.changes && read_only_) {
    return HttpFailure(403, "DENIED", "This console was started with --read-only.");
  }
  Client client = Borrow();
  auto response = call->second.run(client, json, operator_name_);
  GiveBack(std::move(client));
  if (!response.ok()) return ExplainToPage(response.status());
  return {.body = *std::move(response)};
}

Client BrokerCalls::Borrow() {
  const std::lock_guard lock(idle_mutex_);
  if (idle_.empty()) return prototype_;
  Client client = std::move(idle_.back());
  idle_.pop_back();
  return client;
}

void BrokerCalls::GiveBack(Client client) {
  const std::lock_guard lock(idle_mutex_);
  idle_.push_back(std::move(client));
}

}  // namespace escrow::ctl
