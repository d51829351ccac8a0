// escrowctl trace: the whole life of a message.
#include "absl/strings/str_replace.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kTraceNotes = R"(
It shows each matching message's transaction, with its checks and decision, and then what each
consumer group has done with the message. The newest comes first. The exit code is 1 if there is none.

A group's state is one of:
  waiting          Not delivered yet
  in flight        A consumer has it
  retrying         An attempt has failed, and another will follow
  acknowledged     Done
  committed        Done, as far as the broker can see: the group reads by queue
  skipped          No filter of the group wanted it
  expired          Its time to live ended, or retention deleted it
  dead letter      The group has given up on it; later it may be discarded or redriven
  before start     The group began to read the topic after it
  passed by seek   An operator moved the group past it
  unknown          It is not owed, and retention has deleted the record that says why

Examples:
  escrowctl trace order-1007
  escrowctl trace 9f3a1c0b77e2d4a5-17 --group billing
  escrowctl trace customer-7 --ordering-key-of orders)";

struct TraceArgs {
  std::string text;
  std::string ordered_topic;
  std::string group;
  std::uint64_t limit = 20;
};

std::string AsStateInWords(const Json& state) {
  return absl::StrReplaceAll(AsText(state), {{"_", " "}});
}

std::string AsStateAndWhy(const Json& message) {
  return AsText(message.at("state")) + ": " + AsText(message.at("why"));
}

// The client's text comes last, so that it cannot pass for the broker's.
std::string AsFateDetail(const Json& fate) {
  std::string text = AsText(fate.at("why"));
  if (const Json& until = fate.at("until_ms"); !until.is_null()) {
    text +=
        (fate.at("state") == "in_flight" ? "; leased until " : "; due again at ") + AsTime(until);
  }
  if (fate.at("state") == "dead_letter") text += "; dlq offset " + AsText(fate.at("letter"));
  if (const Json& filter = fate.at("filter"); !filter.is_null()) {
    text += "; filter: " + AsText(filter.at("filter"));
  }
  if (!fate.at("reason").is_null()) text += "; reason: " + AsText(fate.at("reason"));
  return text;
}

void DescribeFates(const Json& message, Report& report) {
  Json rows = Json::array();
  for (const Json& group : message.at("groups")) {
    for (const Json& fate : group.at("earlier")) {
      Json& row = rows.emplace_back(fate);
      row["group"] = group.at("group");
      row["earlier"] = "earlier";
    }
    rows.emplace_back(group)["earlier"] = "now";
  }
  if (rows.empty()) return;
  report.Line().Table(rows, {{"CONSUMER GROUP", "group"},
                             {"WHEN", "earlier"},
                             {"STATE", "state", AsStateInWords},
                             {"TIME", "at_ms", AsTime},
                             {"WHY", "", AsFateDetail}});
  const std::size_t shown = message.at("groups").size();
  report.More(shown + message.at("groups_omitted").get<std::size_t>(), shown,
              "name one with --group");
}

void DescribeTrace(const Json& transaction, Report& report) {
  if (!report.text().empty()) report.Line().Line(std::string(80, '-')).Line();
  report.Fields(transaction, {{"Transaction", "id"},
                              {"XA branch", "branch"},
                              {"State", "state"},
                              {"Why", "why"},
                              {"Producer group", "group"},
                              {"Next check", "next_check_at_ms", AsTime}});
  if (transaction.at("history").empty()) {
    report.Line("Retention has deleted its history.");
  } else {
    DescribeHistory(transaction, report);
  }
  for (const Json& message : transaction.at("messages")) {
    report.Line().Fields(message, {{"Message", "id"},
                                   {"Topic", "topic"},
                                   {"Tag", "tag"},
                                   {"Keys", "keys"},
                                   {"Ordering key", "ordering_key"},
                                   {"Deliver at", "deliver_at_ms", AsTime},
                                   {"Expires at", "expires_at_ms", AsTime},
                                   {"State", "", AsStateAndWhy},
                                   {"Released", "released_at_ms", AsTime}});
    DescribeFates(message, report);
  }
}

struct Traced {
  Json transactions = Json::array();
  std::uint64_t messages = 0;
  bool has_more = false;

  // A transaction may go on from the page before.
  void Add(v1::TransactionTrace trace, std::uint64_t limit) {
    while (messages + trace.messages_size() > limit) {
      has_more = true;
      trace.mutable_messages()->RemoveLast();
      if (trace.messages().empty()) return;
    }
    messages += trace.messages_size();
    if (transactions.empty() || transactions.back().at("id") != trace.transaction().id()) {
      return transactions.push_back(ToJson(trace));
    }
    for (const v1::MessageTrace& message : trace.messages()) {
      transactions.back().at("messages").push_back(ToJson(message));
    }
  }
};

absl::StatusOr<Traced> FetchTrace(Client& client, const TraceArgs& args) {
  v1::TraceRequest request;
  request.set_key_or_id(args.text);
  request.set_ordered_topic(args.ordered_topic);
  request.set_group(args.group);
  Traced traced;
  do {
    ESCROW_ASSIGN_OR_RETURN(const v1::TraceResponse page, client.Call(&Admin::Trace, request));
    for (const v1::TransactionTrace& trace : page.transactions()) {
      traced.Add(trace, args.limit == 0 ? UINT64_MAX : args.limit);
    }
    request.set_page_token(page.next_page_token());
  } while (!traced.has_more && !request.page_token().empty());
  return traced;
}

absl::Status TraceMessages(Context& context, const TraceArgs& args) {
  if (!args.group.empty()) {
    // A mistyped name must not pass for a group that does not read the topic.
    v1::ListGroupsRequest request;
    request.set_group(args.group);
    request.set_page_size(1);
    ESCROW_RETURN_IF_ERROR(context.client.Call(&Admin::ListGroups, request).status());
  }
  ESCROW_ASSIGN_OR_RETURN(const Traced traced, FetchTrace(context.client, args));
  ESCROW_ASSIGN_OR_RETURN(const v1::GetStatusResponse status,
                          context.client.Call(&Admin::GetStatus, v1::GetStatusRequest()));
  if (status.partial_search()) {
    PrintNotice("This access key may inspect only some topics and groups. Others are left out.");
  }
  if (traced.transactions.empty() && !args.ordered_topic.empty()) {
    return Refused("no message that is retained on ", args.ordered_topic, " has the ordering key '",
                   args.text, "'.");
  }
  if (traced.transactions.empty()) {
    return Refused("no message has the id or key '", args.text,
                   "'. It never reached the broker, or retention has deleted it. A key must match "
                   "exactly; for an ordering key, add --ordering-key-of TOPIC.");
  }
  Report report;
  for (const Json& transaction : traced.transactions) DescribeTrace(transaction, report);
  ESCROW_RETURN_IF_ERROR(context.output.Print(traced.transactions, report));
  if (traced.has_more) PrintNotice("There are more messages. --limit 0 shows them all.");
  return absl::OkStatus();
}

}  // namespace

void AddTrace(Command& program) {
  Command& verb = program.Add("trace", "Show where a message is, by a key or an id", kTraceNotes);
  TraceArgs& args = verb.Runs(TraceMessages);
  verb.Text("KEY_OR_ID", args.text,
            "A business key, a transaction id, a message id, or a RocketMQ client's message id")
      .Required();
  verb.Text("--ordering-key-of", args.ordered_topic, "It is an ordering key of this topic instead")
      .Named("TOPIC");
  verb.Text("-g,--group", args.group, "Only this consumer group");
  verb.Number("--limit", args.limit, "Stop after this many messages; 0 shows all");
}

}  // namespace escrow::ctl
