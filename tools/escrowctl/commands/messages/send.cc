// escrowctl send: a message, lines or a file of events, plain or as a half.
// escrowctl recall: taking a delayed one back.
#include <algorithm>
#include <span>

#include "absl/time/clock.h"
#include "common/request_checks.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/input.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/messages/send_events.h"
#include "tools/escrowctl/commands/messages/send_lines.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kLargestFileOfMany = 256 * kMiB;

constexpr const char* kSendNotes = R"(
The body is BODY, or the content of --file, or else all of standard input: at most 4 MiB. Put --
before a BODY that begins with a dash. Success means that the message is on the broker's disk.

With --lines each line of that input is a message, and blank lines are left out. A file, of at most
256 MiB, is checked before any line is sent. Lines from a pipe or a terminal are sent as they come.

With --cloudevents that input is CloudEvents 1.0 in JSON: one event, an array or JSON Lines, of at
most 256 MiB. All are checked before any is sent, and duplicates are listed.

A half stays invisible until 'escrowctl txn commit'. Meanwhile the broker checks back with the
check callbacks of --group, as for any half of that group.

Examples:
  escrowctl send orders '{"order": 17}' --tag placed --key 17 --property region=eu
  escrowctl send images --file logo.png
  escrowctl send payments --cloudevents --file events.jsonl
  date | escrowctl send ticks
  tail -f orders.log | escrowctl send orders --lines
  escrowctl send reminders 'call back' --delay 30m
  escrowctl send quotes 'EUR 1.08' --ttl 30s
  escrowctl send orders 'order 18' --half --group by-hand)";

struct SendArgs {
  std::string topic;
  std::optional<std::string> body;
  std::optional<std::string> file;
  std::string tag;
  std::vector<std::string> keys;
  std::vector<std::string> properties;
  std::string ordering_key;
  std::chrono::milliseconds delay{0};
  std::optional<std::int64_t> deliver_at_ms;
  std::chrono::milliseconds ttl{0};
  std::optional<std::int64_t> expires_at_ms;
  std::string retry_key;
  bool cloudevents = false;
  bool lines = false;
  bool half = false;
  std::string group;
  std::chrono::milliseconds check_after{0};
};

// Stops just past the limit, since the input may be endless.
absl::StatusOr<std::string> InputToSend(const SendArgs& args) {
  if (args.body) return *args.body;
  const std::string path = args.file.value_or("-");
  if (args.cloudevents || args.lines) {
    return ReadInput(path, kLargestFileOfMany,
                     absl::StrCat("for a file of ", args.lines ? "lines" : "events",
                                  ". Split it, and send each part."));
  }
  return ReadInput(path, request_limits::kBody,
                   "for a body. Store the data elsewhere, and send a reference to it.");
}

// From now, so call it once the input is there.
void StartTimeToLive(const SendArgs& args, v1::Message& message) {
  if (args.ttl.count() > 0) {
    message.set_expires_at_ms(absl::ToUnixMillis(absl::Now()) + args.ttl.count());
  }
}

// All but the body.
absl::StatusOr<v1::Message> MessageFromFlags(const SendArgs& args) {
  v1::Message message;
  message.set_topic(args.topic);
  message.set_tag(args.tag);
  message.set_ordering_key(args.ordering_key);
  if (args.deliver_at_ms) message.set_deliver_at_ms(*args.deliver_at_ms);
  if (args.delay.count() > 0) {
    message.set_deliver_at_ms(absl::ToUnixMillis(absl::Now()) + args.delay.count());
  }
  if (args.expires_at_ms) {
    // 0 would mean never. The broker refuses 1, as it does any time that early.
    message.set_expires_at_ms(std::max<std::int64_t>(*args.expires_at_ms, 1));
  }
  StartTimeToLive(args, message);
  message.mutable_keys()->Assign(args.keys.begin(), args.keys.end());
  for (const std::string& property : args.properties) {
    const std::size_t equals = property.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return BadUsage("--property: '", property, "' is not of the form NAME=VALUE.");
    }
    const std::string name = property.substr(0, equals);
    if (!message.mutable_properties()->insert({name, property.substr(equals + 1)}).second) {
      return BadUsage("--property: '", name, "' is given twice.");
    }
  }
  return message;
}

std::string RemedyForLostReply(const SendArgs& args) {
  if (!args.retry_key.empty()) return "It is safe to repeat the command within 10 minutes.";
  return absl::StrCat("Look with 'escrowctl ", args.half ? "txn list" : "topic read",
                      "' before sending again; with --retry-key a repeat is safe.");
}

absl::Status SendPlain(Context& context, const SendArgs& args, v1::Message message) {
  v1::SendRequest request;
  *request.add_messages() = std::move(message);
  request.set_retry_key(args.retry_key);
  ESCROW_ASSIGN_OR_RETURN(const auto sent,
                          context.client.Change(&Broker::Send, request, RemedyForLostReply(args)));

  Json result;
  result["id"] = sent.id();
  result["state"] = ToJson(v1::TRANSACTION_STATE_COMMITTED);
  result["placements"] = ToJson(sent.placements());
  return context.output.Print(result, Report().Line("Sent " + sent.id() + " to " +
                                                    AsPlacements(result["placements"]) + "."));
}

absl::Status SendHalf(Context& context, const SendArgs& args,
                      std::span<const v1::Message> messages) {
  if (request_limits::CountFitting(messages) < messages.size()) {
    return Refused("a transaction takes at most ", request_limits::kMessagesPerRequest,
                   " messages and 8 MiB. Split the input, or leave --half out.");
  }
  v1::PrepareRequest request;
  request.mutable_messages()->Add(messages.begin(), messages.end());
  request.set_retry_key(args.retry_key);
  request.set_group(args.group);
  request.set_check_after_ms(static_cast<std::uint32_t>(args.check_after.count()));
  ESCROW_ASSIGN_OR_RETURN(
      const auto held, context.client.Change(&Broker::Prepare, request, RemedyForLostReply(args)));

  Json result;
  result["id"] = held.id();
  result["state"] = ToJson(held.state());
  Report report;
  report.Line("Transaction " + held.id() + " is " + AsText(result["state"]) + ".");
  if (held.state() != v1::TRANSACTION_STATE_COMMITTED) {
    report.Line("Release it with: escrowctl txn commit " + held.id());
  }
  return context.output.Print(result, report);
}

absl::Status SendEachLine(Context& context, const SendArgs& args) {
  const MessageModel model = [&] { return MessageFromFlags(args); };
  if (!args.half && !args.body && args.file.value_or("-") == "-" && InputIsStream()) {
    return StreamLines(context, model);
  }
  ESCROW_ASSIGN_OR_RETURN(const std::string input, InputToSend(args));
  if (!args.half) return SendLines(context, input, model);
  ESCROW_ASSIGN_OR_RETURN(const v1::Message message, model());
  ESCROW_ASSIGN_OR_RETURN(const auto messages, ParseLines(input, message));
  return SendHalf(context, args, messages);
}

absl::Status Send(Context& context, const SendArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(v1::Message message, MessageFromFlags(args));
  if (args.lines) return SendEachLine(context, args);
  ESCROW_ASSIGN_OR_RETURN(std::string input, InputToSend(args));
  StartTimeToLive(args, message);
  if (args.cloudevents) {
    const auto file = ParseEventFile(input, message);
    if (!file.ok()) return Refused("nothing was sent. See ", file.status().message(), ".");
    return args.half ? SendHalf(context, args, file->messages)
                     : SendEvents(context, args.topic, *file);
  }
  message.set_body(std::move(input));
  return args.half ? SendHalf(context, args, {&message, 1})
                   : SendPlain(context, args, std::move(message));
}

struct RecallArgs {
  std::string id;
  bool yes = false;
};

absl::Status Recall(Context& context, const RecallArgs& args) {
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Recall " + args.id + ", and never deliver it?"));
  v1::RecallRequest request;
  request.set_message_id(args.id);
  ESCROW_RETURN_IF_ERROR(context.client.Change(&Broker::Recall, request).status());
  return context.output.Print({{"id", args.id}, {"recalled", true}},
                              Report().Line(args.id + " is recalled, and will not be delivered."));
}

}  // namespace

void AddRecall(Command& program) {
  Command& verb = program.Add("recall", "Cancel a delayed message before it is due", R"(
Repeating it succeeds. Once the message is due, it is too late.

Example:
  escrowctl recall 5f0c2a9e41d7b386-17)");
  RecallArgs& args = verb.Runs(Recall);
  verb.Text("MESSAGE_ID", args.id, "The id that its send gave").Required();
  AddYesFlag(verb, args.yes);
}

void AddSend(Command& program) {
  Command& verb = program.Add("send", "Send a message, at once or as a half", kSendNotes);
  SendArgs& args = verb.Runs(Send);
  verb.Text("TOPIC", args.topic, "The topic").Required();
  const Flag body = verb.Bytes("BODY", args.body, "The message's body");
  verb.Bytes("-f,--file", args.file, "Read the body from a file").Named("PATH").Excludes(body);
  verb.Text("--tag", args.tag, "A short label for the kind of message");
  verb.RepeatedText("-k,--key", args.keys, "A business key; may be repeated");
  verb.RepeatedText("-p,--property", args.properties, "A property; may be repeated")
      .Named("NAME=VALUE");
  verb.Text("--ordering-key", args.ordering_key, "Messages with one key are delivered in order");
  const Flag delay = verb.Duration("--delay", args.delay, "Release it after this long", {},
                                   std::chrono::days(366));
  verb.Date("--deliver-at", args.deliver_at_ms, "Release it at a time (2030-01-31T09:00:00Z)")
      .Excludes(delay);
  const Flag ttl = verb.Duration("--ttl", args.ttl, "Deliver it to no group after this long",
                                 std::chrono::milliseconds(1), std::chrono::days(36'600));
  verb.Date("--expires-at", args.expires_at_ms, "Deliver it to no group from this time on")
      .Excludes(ttl);
  const Flag lines = verb.Switch("--lines", args.lines, "Each line of the input is a message");
  const Flag events =
      verb.Switch("--cloudevents", args.cloudevents, "The input is CloudEvents JSON")
          .Excludes(lines);
  verb.Text("--retry-key", args.retry_key, "A repeat with this key within 10 minutes sends nothing")
      .Excludes(events)
      .Excludes(lines);
  const Flag half = verb.Switch("--half", args.half, "Hold it until it is committed");
  half.Needs(
      verb.Text("-g,--group", args.group, "The producer group to check back with").Needs(half));
  verb.Duration("--check-after", args.check_after, "The time until the first check-back",
                std::chrono::milliseconds(1), std::chrono::hours(24))
      .Needs(half);
}

}  // namespace escrow::ctl
