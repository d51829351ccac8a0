// escrowctl topic: list, create, replay, follow and delete topics.
#include <algorithm>
#include <optional>
#include <thread>

#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/messages/damage_counter.h"
#include "tools/escrowctl/commands/messages/start_flags.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kHalfTopic = "RMQ_SYS_TRANS_HALF_TOPIC";
constexpr const char* kOpTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC";

constexpr const char* kTopicNotes = R"(
A topic is one sequence of messages, numbered by offset from 0 in order of release. Two hidden
topics belong to the broker: RMQ_SYS_TRANS_HALF_TOPIC has every half, and
RMQ_SYS_TRANS_OP_HALF_TOPIC every check and decision. A topic that begins with %TMP% is temporary,
and ends with the consumer that made it.

Columns:
  MESSAGES   The count ever released to it, which is also the next offset
  FIRST      The offset of the oldest message that is still retained
  PENDING    Halves of undecided transactions that are bound for it
  HELD       Committed messages that wait for their time, or for their ordering key
  QUEUES     The queues that new messages go to, for RocketMQ's classic clients

Examples:
  escrowctl topic show orders
  escrowctl topic read orders --since 15m)";

struct TopicListArgs {
  bool hidden = false;
};

absl::Status ListTopics(Context& context, const TopicListArgs& args) {
  v1::ListTopicsRequest request;
  request.set_include_hidden(args.hidden);
  ListPrinter list(context.output, {{"TOPIC", "name"},
                                    {"MESSAGES", "messages"},
                                    {"FIRST", "first_offset"},
                                    {"PENDING", "pending"},
                                    {"HELD", "held"},
                                    {"QUEUES", "queues"},
                                    {"CREATED", "created_at_ms", AsTime}});
  const auto print_page = [&](const v1::ListTopicsResponse& page) -> absl::StatusOr<bool> {
    ESCROW_RETURN_IF_ERROR(list.Print(ToJson(page.topics())));
    return true;
  };
  return list.Finish(context.client.ForEachPage(&Admin::ListTopics, request, print_page),
                     "There are no topics.");
}

void AddTopicList(Command& noun) {
  Command& verb = noun.Add("list", "List the topics", R"(
Example:
  escrowctl topic list --hidden)");
  verb.Switch("--hidden", verb.Runs(ListTopics).hidden, "Include the broker's own topics");
}

struct TopicArgs {
  std::string topic;
  std::string reason;
  std::optional<std::uint32_t> queues;
  bool discard_owed = false;
  bool yes = false;
};

absl::StatusOr<v1::GetTopicResponse> FetchTopic(Client& client, const std::string& topic) {
  v1::GetTopicRequest request;
  request.set_name(topic);
  return client.Call(&Admin::GetTopic, request);
}

Json TopicWithGroups(const v1::GetTopicResponse& found) {
  Json topic = ToJson(found.topic());
  topic["groups"] = ToJson(found.groups());
  return topic;
}

std::string AsQueues(const Json& topic) {
  const Json& queues = topic.at("queues");
  if (queues.is_null()) return "";
  if (queues == topic.at("read_queues")) return AsText(queues);
  return absl::StrCat(AsText(queues), " for new messages; consumers read ",
                      AsText(topic.at("read_queues")));
}

std::string AsTemporary(const Json& topic) {
  if (topic.at("temporary") == false) return "";
  return topic.at("owner").is_null() ? "it has ended, and stays only for undecided transactions"
                                     : "it ends with " + AsOwner(topic.at("owner"));
}

Report DescribeTopic(const Json& topic) {
  Report report;
  report.Fields(topic, {{"Topic", "name"},
                        {"Messages", "messages"},
                        {"First offset", "first_offset"},
                        {"Pending halves", "pending"},
                        {"Held", "held"},
                        {"Queues", "", AsQueues},
                        {"Temporary", "", AsTemporary},
                        {"Created", "created_at_ms", AsTime}});
  if (!topic.at("groups").empty()) report.Line().Table(topic.at("groups"), GroupColumns());
  return report;
}

absl::Status ShowTopic(Context& context, const TopicArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTopic(context.client, args.topic));
  const Json result = TopicWithGroups(found);
  return context.output.Print(result, DescribeTopic(result));
}

void AddTopicShow(Command& noun) {
  Command& verb = noun.Add("show", "Show a topic, and the groups that read it", R"(
Example:
  escrowctl topic show orders)");
  verb.Text("TOPIC", verb.Runs(ShowTopic).topic, "The topic").Required();
}

// The one call makes a topic and sets its queues.
absl::StatusOr<v1::CreateTopicResponse> PutTopic(Client& client, const TopicArgs& args) {
  auto request = AuditedRequest<v1::CreateTopicRequest>(args.reason);
  request.set_name(args.topic);
  request.set_queues(args.queues.value_or(0));
  return client.Change(&Admin::CreateTopic, request);
}

absl::Status ValidateQueues(const TopicArgs& args) {
  return args.queues == 0U ? BadUsage("--queues must be at least 1.") : absl::OkStatus();
}

absl::Status CheckHasNoOtherQueues(Client& client, const TopicArgs& args) {
  if (!args.queues) return absl::OkStatus();
  const auto found = FetchTopic(client, args.topic);
  if (!found.ok()) {
    return RefusalCode(found.status()) == v1::Error::TOPIC_NOT_FOUND ? absl::OkStatus()
                                                                     : found.status();
  }
  if (found->topic().queues() == args.queues) return absl::OkStatus();
  return Refused("topic ", args.topic, " exists already, with ",
                 Counted(found->topic().queues(), "queue"),
                 ". Change that with 'escrowctl topic set'.");
}

absl::Status CreateTopic(Context& context, const TopicArgs& args) {
  ESCROW_RETURN_IF_ERROR(ValidateQueues(args));
  ESCROW_RETURN_IF_ERROR(CheckHasNoOtherQueues(context.client, args));
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Create topic " + args.topic + "?"));
  ESCROW_ASSIGN_OR_RETURN(const auto reply, PutTopic(context.client, args));

  Json result;
  result["name"] = args.topic;
  result["created"] = reply.created();
  const char* const outcome = reply.created() ? " is created." : " exists already.";
  return context.output.Print(result, Report().Line("Topic " + args.topic + outcome));
}

void AddTopicCreate(Command& noun) {
  Command& verb = noun.Add("create", "Create a topic", R"(
Topics are also created on first use, unless the broker runs with --no-auto-create.

Examples:
  escrowctl topic create orders
  escrowctl topic create clicks --queues 16)");
  TopicArgs& args = verb.Runs(CreateTopic);
  verb.Text("TOPIC", args.topic, "1 to 127 characters of A-Z a-z 0-9 _ - .").Required();
  verb.OptionalNumber("--queues", args.queues, "Its number of queues, 1 to 1024; 4 by default");
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

absl::Status SetTopic(Context& context, const TopicArgs& args) {
  ESCROW_RETURN_IF_ERROR(ValidateQueues(args));
  // A mistyped name must not make a topic.
  ESCROW_RETURN_IF_ERROR(FetchTopic(context.client, args.topic).status());
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(
      args.yes, "Give topic " + args.topic + " " + Counted(args.queues.value_or(0), "queue") + "?",
      Report().Line("New messages may then overtake earlier ones with their ordering key.")));
  ESCROW_RETURN_IF_ERROR(PutTopic(context.client, args).status());
  return ShowTopic(context, args);
}

void AddTopicSet(Command& noun) {
  Command& verb = noun.Add("set", "Change a topic's number of queues", R"(
RocketMQ's classic consumers divide a topic's queues among themselves, so a group needs at least
one for each consumer. Messages stay in their queues, and consumers go on reading those. Messages
with one ordering key may go to another queue from now on, and so overtake earlier ones.

Example:
  escrowctl topic set orders --queues 16)");
  TopicArgs& args = verb.Runs(SetTopic);
  verb.Text("TOPIC", args.topic, "The topic").Required();
  verb.OptionalNumber("--queues", args.queues, "For the messages to come, 1 to 1024").Required();
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

absl::Status DeleteTopic(Context& context, const TopicArgs& args) {
  if (!args.yes) {
    ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTopic(context.client, args.topic));
    const std::uint64_t retained = found.topic().messages() - found.topic().first_offset();
    ESCROW_RETURN_IF_ERROR(AskFirst(DescribeTopic(TopicWithGroups(found)).Line(),
                                    absl::StrCat("Delete topic ", args.topic, " and its ",
                                                 Counted(retained, "message"), " for good?")));
  }
  auto request = AuditedRequest<v1::DeleteTopicRequest>(args.reason);
  request.set_name(args.topic);
  request.set_discard_owed(args.discard_owed);
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::DeleteTopic, request,
                                                                  "See 'escrowctl audit'."));
  const Json result = {
      {"name", args.topic}, {"groups", reply.groups()}, {"discarded", reply.discarded()}};
  return context.output.Print(
      result, Report()
                  .Line("Topic " + args.topic + " is deleted.")
                  .Fields(result, {{"Groups that read it", "groups", AsCountIfAny},
                                   {"Unacknowledged, now discarded", "discarded", AsCountIfAny}}));
}

void AddTopicDelete(Command& noun) {
  Command& verb =
      noun.Add("delete", "Delete a topic, with its messages and its groups' positions", R"(
It is refused while undecided transactions or held messages are bound for it. The next send or pull
makes it anew, so stop its clients first.

Example:
  escrowctl topic delete load-test --discard-owed --reason 'the test is over')");
  TopicArgs& args = verb.Runs(DeleteTopic);
  verb.Text("TOPIC", args.topic, "The topic").Required();
  verb.Switch("--discard-owed", args.discard_owed, "Even if a group has not acknowledged it all");
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

struct TopicReadArgs {
  std::string topic;
  StartFlags start;
  std::uint64_t limit = 100;
  bool full = false;
};

constexpr std::uint64_t kLargestRead = 1024;

// A batch of a topic, hidden or not.
struct MessageBatch {
  Json rows;
  std::uint64_t next_offset = 0;
  std::uint64_t end_offset = 0;
};

absl::StatusOr<MessageBatch> ReadBatch(Client& client, const std::string& topic,
                                       const v1::Start& start, std::uint32_t most,
                                       DamageCounter& damage) {
  if (topic != kHalfTopic && topic != kOpTopic) {
    v1::ReadRequest request;
    request.set_topic(topic);
    *request.mutable_start() = start;
    request.set_max_messages(most);
    ESCROW_ASSIGN_OR_RETURN(const auto read, client.Call(&Broker::Read, request));
    damage.Add(read.damaged());
    return MessageBatch{ToJson(read.deliveries()), read.next_offset(), read.end_offset()};
  }
  if (start.has_released_at_ms())
    return BadUsage("a hidden topic is read by --offset, not --since.");
  v1::ReadHiddenTopicRequest request;
  request.set_topic(topic);
  request.set_offset(start.offset());
  request.set_max_entries(most);
  ESCROW_ASSIGN_OR_RETURN(const auto read, client.Call(&Admin::ReadHiddenTopic, request));
  damage.Add(read.damaged());
  return MessageBatch{ToJson(read.entries()), read.next_offset(), read.end_offset()};
}

absl::Status Replay(Context& context, const TopicReadArgs& args, ListPrinter& list) {
  const std::uint64_t limit = args.limit == 0 ? UINT64_MAX : args.limit;
  DamageCounter damage;
  v1::Start start = args.start.ToStart();
  // The end as it was at first, so that a busy topic does not keep us for ever.
  std::optional<std::uint64_t> end;
  while (!end || start.offset() < *end) {
    if (list.count() >= limit) {
      if (!context.output.json())
        PrintNotice(absl::StrCat("Go on with --offset ", start.offset(), "."));
      break;
    }
    const auto most = static_cast<std::uint32_t>(std::min(kLargestRead, limit - list.count()));
    ESCROW_ASSIGN_OR_RETURN(const MessageBatch batch,
                            ReadBatch(context.client, args.topic, start, most, damage));
    ESCROW_RETURN_IF_ERROR(list.Print(batch.rows));
    start.set_offset(batch.next_offset);
    if (!end) end = batch.end_offset;
  }
  return damage.status();
}

Columns ReplayColumns(const std::string& topic, bool full) {
  if (topic == kOpTopic) {
    return {{"OFFSET", "offset"},
            {"TIME", "at_ms", AsTime},
            {"TRANSACTION", "transaction_id"},
            {"EVENT", "kind"},
            {"BY", "by"},
            {"DETAIL", "detail"}};
  }
  const Column body = {"BODY", "", full ? AsBody : AsBodyPreview};
  if (topic == kHalfTopic) {
    return {{"OFFSET", "offset"}, {"SENT", "sent_at_ms", AsTime},
            {"ID", "id"},         {"TOPIC", "topic"},
            {"KEYS", "keys"},     body};
  }
  return {
      {"OFFSET", "offset"}, {"RELEASED", "released_at_ms", AsTime}, {"ID", "id"}, {"TAG", "tag"},
      {"KEYS", "keys"},     {"ORDERING KEY", "ordering_key"},       body};
}

absl::Status ReadTopic(Context& context, const TopicReadArgs& args) {
  ListPrinter list(context.output, ReplayColumns(args.topic, args.full));
  return list.Finish(Replay(context, args, list), "There are no messages from there on.");
}

void AddTopicRead(Command& noun) {
  Command& verb = noun.Add("read", "Replay a topic, without touching any group", R"(
It starts at the oldest retained message unless a flag says otherwise, and stops at the topic's end.

Examples:
  escrowctl topic read orders --offset 1200 --limit 10
  escrowctl topic read orders --since 2030-01-31T09:00:00Z --limit 0 --json
  escrowctl topic read RMQ_SYS_TRANS_HALF_TOPIC      # Every half.
  escrowctl topic read RMQ_SYS_TRANS_OP_HALF_TOPIC   # Every check and decision.)");
  TopicReadArgs& args = verb.Runs(ReadTopic);
  verb.Text("TOPIC", args.topic, "The topic, which may be a hidden one").Required();
  args.start.AddTo(verb, /*offer_end=*/false);
  verb.Number("--limit", args.limit, "Stop after this many; 0 reads to the end");
  verb.Switch("--full", args.full, "Do not cut long bodies short; --json never does");
}

struct TopicTailArgs {
  std::string topic;
  std::uint64_t last = 10;
  std::uint64_t limit = 0;
  bool full = false;
};

// Tries until the broker is back.
absl::StatusOr<MessageBatch> AwaitBatch(Client& client, const std::string& topic,
                                        const v1::Start& start, std::uint32_t most,
                                        DamageCounter& damage) {
  for (bool lost = false;; lost = true) {
    absl::StatusOr<MessageBatch> batch = ReadBatch(client, topic, start, most, damage);
    if (!absl::IsUnavailable(batch.status()) &&
        RefusalCode(batch.status()) != v1::Error::RETRY_LATER) {
      if (lost) PrintNotice("The broker is back.");
      return batch;
    }
    if (!lost) PrintNotice(absl::StrCat("Waiting for the broker: ", batch.status().message()));
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
}

absl::Status TailTopic(Context& context, const TopicTailArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTopic(context.client, args.topic));
  const std::uint64_t end = found.topic().messages();
  v1::Start start;
  start.set_offset(end - std::min(end, args.last));
  if (start.offset() == end) PrintNotice("Waiting for messages. Ctrl-C stops.");
  ListPrinter table(context.output, ReplayColumns(args.topic, args.full));
  DamageCounter damage;
  for (std::uint64_t left = args.limit == 0 ? UINT64_MAX : args.limit; left > 0;) {
    const auto most = static_cast<std::uint32_t>(std::min(kLargestRead, left));
    ESCROW_ASSIGN_OR_RETURN(const MessageBatch batch,
                            AwaitBatch(context.client, args.topic, start, most, damage));
    if (context.output.json()) {
      for (const Json& row : batch.rows) ESCROW_RETURN_IF_ERROR(PrintJsonLine(row));
    } else {
      ESCROW_RETURN_IF_ERROR(table.Print(batch.rows));
    }
    left -= batch.rows.size();
    start.set_offset(batch.next_offset);
    // A read never waits at the broker.
    if (left > 0 && batch.next_offset >= batch.end_offset)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  return damage.status();
}

void AddTopicTail(Command& noun) {
  Command& verb =
      noun.Add("tail", "Follow a topic as messages arrive, without touching any group", R"(
It goes on until Ctrl-C, and waits for a broker that goes away. With --json each message is a line.

Examples:
  escrowctl topic tail orders
  escrowctl topic tail orders --last 0 --limit 1 --json   # Waits for the next one.
  escrowctl topic tail RMQ_SYS_TRANS_OP_HALF_TOPIC)");
  TopicTailArgs& args = verb.Runs(TailTopic);
  verb.Text("TOPIC", args.topic, "The topic, which may be a hidden one").Required();
  verb.Number("-n,--last", args.last, "Begin with this many that are there already");
  verb.Number("--limit", args.limit, "Stop after this many in all");
  verb.Switch("--full", args.full, "Do not cut long bodies short; --json never does");
}

}  // namespace

void AddTopic(Command& program) {
  Command& noun = program.Add("topic", "List, read, create and delete topics", kTopicNotes);
  AddTopicList(noun);
  AddTopicShow(noun);
  AddTopicCreate(noun);
  AddTopicSet(noun);
  AddTopicRead(noun);
  AddTopicTail(noun);
  AddTopicDelete(noun);
}

}  // namespace escrow::ctl
