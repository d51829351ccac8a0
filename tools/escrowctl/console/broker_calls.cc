#include "tools/escrowctl/console/broker_calls.h"

#include <functional>
#include <map>

#include "google/protobuf/util/json_util.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/client/pipeline.h"
#include "tools/escrowctl/console/site.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/output.h"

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
  return BadUsage("the request is malformed: ", std::string(parsed.message()));
}

// Protobuf 26 renamed the option.
void PrintDefaultValues(auto& options) {
  if constexpr (requires { options.always_print_fields_with_no_presence; }) {
    options.always_print_fields_with_no_presence = true;
  } else {
    options.always_print_primitive_fields = true;
  }
}

absl::StatusOr<std::string> PrintForPage(const google::protobuf::Message& response) {
  google::protobuf::util::JsonPrintOptions options;
  PrintDefaultValues(options);
  options.preserve_proto_field_names = true;
  std::string json;
  const auto printed = google::protobuf::util::MessageToJsonString(response, &json, options);
  if (printed.ok()) return json;
  return Refused("the broker's reply cannot be shown: ", std::string(printed.message()));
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

// Takes a `ClientFrame` of the commands that settle transactions, and gives a `ServerFrame` with
// their replies in the same order.
absl::StatusOr<std::string> SettleInOneTrip(Client& client, const std::string& json,
                                            const std::string& operator_name) {
  v1::ClientFrame frame;
  ESCROW_RETURN_IF_ERROR(ParsePageRequest(json, frame));
  std::vector<v1::Command> commands(frame.commands().begin(), frame.commands().end());
  for (v1::Command& command : commands) {
    if (command.has_force_decision()) {
      command.mutable_force_decision()->set_operator_name(operator_name);
    } else if (command.has_check_now()) {
      command.mutable_check_now()->set_operator_name(operator_name);
    } else {
      return BadUsage("the request is malformed: it may only decide and check");
    }
  }
  ESCROW_ASSIGN_OR_RETURN(const auto replies, CallAll(client, std::move(commands)));
  v1::ServerFrame answered;
  answered.mutable_replies()->Add(replies.begin(), replies.end());
  return PrintForPage(answered);
}

// A read that gives just enough of each message to count, filter and name it.
absl::StatusOr<std::string> SkimMessages(Client& client, const std::string& json,
                                         const std::string& /*operator_name*/) {
  constexpr std::size_t kSkimmedBytes = 128;
  v1::ReadRequest request;
  ESCROW_RETURN_IF_ERROR(ParsePageRequest(json, request));
  ESCROW_ASSIGN_OR_RETURN(auto response, client.Call(&Broker::Read, request));
  for (v1::Delivery& delivery : *response.mutable_deliveries()) {
    v1::Message& message = *delivery.mutable_stored()->mutable_message();
    message.set_body(message.body().substr(0, kSkimmedBytes));
    message.clear_properties();
  }
  return PrintForPage(response);
}

absl::StatusOr<std::string> ListGroupsWithActivity(Client& client, const std::string& json,
                                                   const std::string& /*operator_name*/) {
  v1::ListGroupsRequest request;
  ESCROW_RETURN_IF_ERROR(ParsePageRequest(json, request));
  ESCROW_ASSIGN_OR_RETURN(const auto response, client.Call(&Admin::ListGroups, request));
  ESCROW_ASSIGN_OR_RETURN(const auto status,
                          client.Call(&Admin::GetStatus, v1::GetStatusRequest()));
  ESCROW_ASSIGN_OR_RETURN(const std::string printed, PrintForPage(response));
  Json reply = Json::parse(printed);
  for (int i = 0; i < response.groups_size(); ++i) {
    const char* activity = ActivityOf(response.groups(i), status.pause());
    reply["groups"][i]["activity"] = {{"name", activity}, {"label", AsActivity(activity)}};
  }
  return reply.dump();
}

const std::map<std::string, PageCall>& PageCalls() {
  static const std::map<std::string, PageCall> calls = {
      {"GetStatus", Exposed(&Admin::GetStatus)},
      {"CountTransactions", Exposed(&Admin::CountTransactions)},
      {"ListTransactions", Exposed(&Admin::ListTransactions)},
      {"Trace", Exposed(&Admin::Trace)},
      {"GetTransaction", Exposed(&Admin::GetTransaction)},
      {"ForceDecision", Exposed(&Admin::ForceDecision)},
      {"CheckNow", Exposed(&Admin::CheckNow)},
      {"Settle", {.changes = true, .run = SettleInOneTrip}},
      {"ListConflicts", Exposed(&Admin::ListConflicts)},
      {"Resend", Exposed(&Admin::Resend)},
      {"DismissConflict", Exposed(&Admin::DismissConflict)},
      {"ListProducerGroups", Exposed(&Admin::ListProducerGroups)},
      {"ListBranches", Exposed(&Admin::ListBranches)},
      {"GetBranch", Exposed(&Admin::GetBranch)},
      {"ForceBranch", Exposed(&Admin::ForceBranch)},
      {"ListTopics", Exposed(&Admin::ListTopics)},
      {"ListGroups", {.run = ListGroupsWithActivity}},
      {"GetQueues", Exposed(&Admin::GetQueues)},
      {"Read", Exposed(&Broker::Read)},
      {"Skim", {.run = SkimMessages}},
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
    : read_only_(read_only), operator_name_(OperatorName()), latest_(std::move(client)) {}

HttpReply BrokerCalls::Answer(const std::string& name, const std::string& json) {
  if (name == "GetConsole") {
    const Json console = {{"broker", Latest().address()},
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
  Client client = Latest();
  auto response = call->second.run(client, json, operator_name_);
  SetLatest(std::move(client));
  if (!response.ok()) return ExplainToPage(response.status());
  return {.body = *std::move(response)};
}

Client BrokerCalls::Latest() {
  const std::lock_guard lock(latest_mutex_);
  return latest_;
}

void BrokerCalls::SetLatest(Client client) {
  const std::lock_guard lock(latest_mutex_);
  latest_ = std::move(client);
}

}  // namespace escrow::ctl
