// escrowctl group: consumer groups, their lag and their positions.
#include <algorithm>
#include <array>

#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/messages/start_flags.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kGroupNotes = R"(
Each consumer group gets every message of a topic, and the group's consumers share them.

Columns:
  LAG        Messages not acknowledged yet, those in the next four columns included
  LEASED     Messages that a consumer holds now
  RETRYING   Messages given back or timed out, which will be delivered again
  QUEUED     Messages that wait for the ack of an earlier one with their ordering key
  UNCLAIMED  Messages that wait for their first delivery to a consumer whose filter wants them
  NEXT       The first offset that no pull has reached
  WAITING    Pulls that wait for a message. With lag and none leased or waiting, nobody consumes.
  EXPIRED    Messages that the group has lost unacknowledged: their time to live ended, or retention
             deleted them, which 'group set' has to allow. --json tells the two apart.
  READS BY   'queue' for RocketMQ's classic clients, which commit offsets and take no leases. NEXT
             is then the lowest offset, and failed messages wait on the topic %RETRY%<group>.
  KIND       'temporary' if it ends with its consumers; 'exclusive' if one of them keeps others out

Examples:
  escrowctl group list
  escrowctl group show billing)";

struct GroupArgs {
  std::string group;
};

absl::Status ListGroups(Context& context, const GroupArgs& /*args*/) {
  ListPrinter list(context.output, GroupColumns());
  const auto print_page = [&](const v1::ListGroupsResponse& page) -> absl::StatusOr<bool> {
    ESCROW_RETURN_IF_ERROR(list.Print(ToJson(page.groups())));
    return true;
  };
  return list.Finish(context.client.ForEachPage(&Admin::ListGroups, {}, print_page),
                     "There are no consumer groups.");
}

void AddGroupList(Command& noun) {
  noun.Add("list", "List the consumer groups, with their lag on each topic", R"(
Example:
  escrowctl group list --json)")
      .Runs(ListGroups);
}

// Its progress through each topic that it reads.
absl::StatusOr<Json> FetchProgress(Client& client, const std::string& group) {
  v1::ListGroupsRequest request;
  request.set_group(group);
  Json topics = Json::array();
  const auto gather = [&](const v1::ListGroupsResponse& page) -> absl::StatusOr<bool> {
    for (const v1::GroupInfo& progress : page.groups()) {
      topics.emplace_back(ToJson(progress))["filters"] = ToJson(progress.filters());
    }
    return true;
  };
  ESCROW_RETURN_IF_ERROR(client.ForEachPage(&Admin::ListGroups, request, gather));
  return topics;
}

// Settings may be made ahead of a group's first pull, so a mistyped name is no error.
bool ReadsNothing(const absl::StatusOr<Json>& progress) {
  return progress.ok() ? progress->empty()
                       : RefusalCode(progress.status()) == v1::Error::GROUP_NOT_FOUND;
}

// Of the topics on which a consumer has given a filter.
Json FilterRows(const Json& topics) {
  Json rows = Json::array();
  for (const Json& progress : topics) {
    const Json& filters = progress.at("filters");
    if (filters.size() == 1 && filters.front().at("filter") == "*") continue;
    for (const Json& filter : filters) rows.emplace_back(filter)["topic"] = progress.at("topic");
  }
  return rows;
}

std::string AsUnusedFor(const Json& unused_ms) {
  return unused_ms == 0 ? "in use" : AsAge(unused_ms);
}

// Adds its queues to each topic that the group reads by queue, and gives them all as rows.
absl::StatusOr<Json> FetchQueues(Client& client, Json& topics) {
  Json rows = Json::array();
  for (Json& progress : topics) {
    Json& queues = progress["queues"] = Json::array();
    if (progress.at("by_queue") == false) continue;
    v1::GetQueuesRequest request;
    request.set_group(progress.at("group").get<std::string>());
    request.set_topic(progress.at("topic").get<std::string>());
    ESCROW_ASSIGN_OR_RETURN(const auto reply, client.Call(&Admin::GetQueues, request));
    for (const v1::GetQueuesResponse::Queue& queue : reply.queues()) {
      queues.push_back(
          {{"queue", queues.size()}, {"offset", queue.offset()}, {"lag", queue.messages()}});
      rows.emplace_back(queues.back())["topic"] = request.topic();
    }
  }
  return rows;
}

Json OwnerRows(const Json& topics) {
  Json rows = Json::array();
  for (const Json& progress : topics) {
    for (const Json& owner : progress.at("owners"))
      rows.push_back({{"topic", progress.at("topic")}, {"owner", owner}});
  }
  return rows;
}

absl::Status ShowGroup(Context& context, const GroupArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(Json topics, FetchProgress(context.client, args.group));
  ESCROW_ASSIGN_OR_RETURN(const Json queues, FetchQueues(context.client, topics));
  std::uint64_t lag = 0;
  for (const Json& progress : topics) lag += progress.at("lag").get<std::uint64_t>();

  Json result;
  result["group"] = args.group;
  result["lag"] = lag;
  result["topics"] = topics;
  result["settings"] = topics.empty() ? Json::object() : topics.front().at("settings");
  Report report;
  report.Fields(result, {{"Group", "group"}, {"Lag", "lag"}}).Line();
  report.Fields(result.at("settings"), GroupSettingsFields()).Line().Table(topics, GroupColumns());
  if (!queues.empty()) {
    report.Line().Table(
        queues, {{"TOPIC", "topic"}, {"QUEUE", "queue"}, {"OFFSET", "offset"}, {"LAG", "lag"}});
    report.Line().Line(
        "Unless 'group set' has set them, its consumers choose the attempts, and the back-off "
        "starts at 10s.");
  }
  if (const Json owners = OwnerRows(topics); !owners.empty())
    report.Line().Table(owners, {{"TOPIC", "topic"}, {"ATTACHED CONSUMER", "owner", AsOwner}});
  if (const Json filters = FilterRows(topics); !filters.empty()) {
    report.Line().Table(filters, {{"TOPIC", "topic"},
                                  {"SKIPPED", "skipped"},
                                  {"UNUSED FOR", "unused_ms", AsUnusedFor},
                                  {"FILTER", "filter"}});
  }
  return context.output.Print(result, report);
}

void AddGroupShow(Command& noun) {
  Command& verb = noun.Add("show", "Show one group's progress through its topics", R"(
If it reads by queue, a table gives each queue's committed offset and lag. If its consumers use
filters, a table lists the recent ones. SKIPPED counts the messages that a filter's pulls dropped
because no filter wanted them. A temporary or exclusive group also lists its attached consumers.

Example:
  escrowctl group show billing)");
  verb.Text("GROUP", verb.Runs(ShowGroup).group, "The consumer group").Required();
}

struct GroupCreateArgs {
  std::string group;
  std::string topic;
  StartFlags start;
  std::string reason;
  bool yes = false;
};

absl::Status CreateGroup(Context& context, const GroupCreateArgs& args) {
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(
      args.yes, absl::StrCat("Subscribe group ", args.group, " to topic ", args.topic, "?"),
      Report().Line("The broker keeps a topic's messages until its groups acknowledge them.")));
  auto request = AuditedRequest<v1::CreateGroupRequest>(args.reason);
  request.set_group(args.group);
  request.set_topic(args.topic);
  *request.mutable_start() = args.start.ToStart();
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::CreateGroup, request));

  Json result;
  result["group"] = args.group;
  result["topic"] = args.topic;
  result["created"] = reply.created();
  const std::string text = reply.created()
                               ? absl::StrCat("Group ", args.group, " now reads ", args.topic, ".")
                               : absl::StrCat("Group ", args.group, " already reads ", args.topic,
                                              ", and keeps its place.");
  return context.output.Print(result, Report().Line(text));
}

void AddGroupCreate(Command& noun) {
  Command& verb = noun.Add("create", "Subscribe a group to a topic before its first pull", R"(
The group starts at the oldest retained message unless a flag says otherwise.

Examples:
  escrowctl group create billing --topic orders
  escrowctl group create audit --topic orders --from-end)");
  GroupCreateArgs& args = verb.Runs(CreateGroup);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.Text("--topic", args.topic, "The topic that it reads").Required();
  args.start.AddTo(verb, /*offer_end=*/true);
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

struct GroupSetArgs {
  std::string group;
  bool let_expire = false;
  bool keep = false;
  bool keep_unmatched = false;
  bool skip_unmatched = false;
  std::optional<std::uint32_t> max_attempts;
  std::vector<std::chrono::milliseconds> back_off;
  std::optional<bool> paused;
  std::string reason;
  bool yes = false;

  // Only what the flags name.
  v1::GroupSettings Changes() const {
    v1::GroupSettings changes;
    if (let_expire || keep) changes.set_let_expire(let_expire);
    if (keep_unmatched || skip_unmatched) changes.set_keep_unmatched(keep_unmatched);
    if (max_attempts) changes.set_max_attempts(*max_attempts);
    if (paused) changes.set_paused(*paused);
    for (const std::chrono::milliseconds delay : back_off) {
      changes.mutable_back_off()->add_delays_ms(static_cast<std::uint32_t>(delay.count()));
    }
    return changes;
  }
};

absl::Status SetGroup(Context& context, const GroupSetArgs& args) {
  auto request = AuditedRequest<v1::ConfigureGroupRequest>(args.reason);
  request.set_group(args.group);
  *request.mutable_settings() = args.Changes();
  if (request.settings().ByteSizeLong() == 0) {
    return BadUsage("name a setting to change. See 'escrowctl group set --help'.");
  }
  ESCROW_RETURN_IF_ERROR(AskBeforeSetting(args.yes, "group " + args.group, request.settings()));
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::ConfigureGroup, request));

  Json result;
  result["group"] = args.group;
  result["settings"] = ToJson(reply.settings());
  Report report;
  report.Line("Group " + args.group + " now has these settings:");
  ESCROW_RETURN_IF_ERROR(
      context.output.Print(result, report.Fields(result.at("settings"), GroupSettingsFields())));
  if (ReadsNothing(FetchProgress(context.client, args.group))) {
    PrintNotice("Note: group " + args.group +
                " reads nothing yet. Check its name with 'escrowctl group list'.");
  }
  return absl::OkStatus();
}

GroupSetArgs& RunsOnSettings(Command& verb) {
  GroupSetArgs& args = verb.Runs(SetGroup);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
  return args;
}

void AddGroupSet(Command& noun) {
  Command& verb = noun.Add("set", "Change a group's settings", R"(
Settings hold on all of the group's topics, and may be made before its first pull.
Those that are not named stay as they are.

Examples:
  escrowctl group set dashboard --let-expire
  escrowctl group set billing --max-attempts 5 --back-off 1s,10s,1m)");
  GroupSetArgs& args = RunsOnSettings(verb);
  const Flag let_expire = verb.Switch("--let-expire", args.let_expire,
                                      "Let retention delete what the group has not acknowledged");
  verb.Switch("--keep", args.keep, "Keep that however old it is, as by default")
      .Excludes(let_expire);
  const Flag keep_unmatched = verb.Switch("--keep-unmatched", args.keep_unmatched,
                                          "Keep a message that no filter wants until one does");
  verb.Switch("--skip-unmatched", args.skip_unmatched, "Skip such messages, as by default")
      .Excludes(keep_unmatched);
  verb.OptionalNumber("--max-attempts", args.max_attempts,
                      "Deliveries before a message becomes a dead letter; 0 for no limit");
  verb.Durations("--back-off", args.back_off,
                 "The waits after the first, second... failure; the last repeats",
                 std::chrono::hours(12));
}

void AddGroupPause(Command& noun) {
  RunsOnSettings(noun.Add("pause", "Deliver nothing more to a group", R"(
Its consumers can still acknowledge what they hold. The pause lasts across restarts.

Example:
  escrowctl group pause billing --reason 'it sends wrong invoices')"))
      .paused = true;
  RunsOnSettings(noun.Add("resume", "Deliver to a group again", R"(
Example:
  escrowctl group resume billing)"))
      .paused = false;
}

struct ForgetFilterArgs {
  std::string group;
  std::string topic;
  std::string filter;
  std::string reason;
  bool yes = false;
};

absl::Status ForgetFilter(Context& context, const ForgetFilterArgs& args) {
  const Json result = {{"group", args.group}, {"topic", args.topic}, {"filter", args.filter}};
  const Columns fields = {{"Group", "group"}, {"Topic", "topic"}, {"Filter", "filter"}};
  if (!args.yes) {
    Report preview;
    preview.Fields(result, fields).Line().Line("Messages that only this filter wants are skipped.");
    ESCROW_RETURN_IF_ERROR(AskFirst(preview, "Forget the filter?"));
  }
  auto request = AuditedRequest<v1::ForgetFilterRequest>(args.reason);
  request.set_group(args.group);
  request.set_topic(args.topic);
  request.set_filter(args.filter);
  ESCROW_RETURN_IF_ERROR(context.client.Change(&Admin::ForgetFilter, request).status());
  return context.output.Print(result, Report().Line("Forgotten:").Fields(result, fields));
}

void AddGroupForgetFilter(Command& noun) {
  Command& verb = noun.Add("forget-filter", "Stop keeping messages for a filter", R"(
A group keeps what one of its filters wants until it has pulled for 24 hours without that filter.
After narrowing a filter on purpose, use this to end the wait. '*' stands for no filter.

Example:
  escrowctl group forget-filter billing --topic orders 'paid || refunded')");
  ForgetFilterArgs& args = verb.Runs(ForgetFilter);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.Text("FILTER", args.filter, "Its tags or SQL, as 'group show' gives them").Required();
  verb.Text("--topic", args.topic, "The topic").Required();
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

struct GroupSeekArgs {
  std::string group;
  std::string topic;
  std::optional<std::uint64_t> offset;
  std::optional<std::int64_t> since_ms;
  bool to_start = false;
  bool to_end = false;
  bool dry_run = false;
  std::string reason;
  bool yes = false;
};

Json SeekResult(const GroupSeekArgs& args, const v1::SeekGroupResponse& reply) {
  return {{"group", args.group},
          {"topic", args.topic},
          {"offset", reply.offset()},
          {"lag_before", reply.lag_before()},
          {"lag_after", reply.lag_after()},
          {"dry_run", args.dry_run}};
}

Report DescribeSeek(const Json& seek) {
  return Report().Fields(seek, {{"Group", "group"},
                                {"Topic", "topic"},
                                {"New offset", "offset"},
                                {"Lag before", "lag_before"},
                                {"Lag after", "lag_after"}});
}

absl::Status SeekGroup(Context& context, const GroupSeekArgs& args) {
  if (std::ranges::count(std::array{args.offset.has_value(), args.since_ms.has_value(),
                                    args.to_start, args.to_end},
                         true) != 1) {
    return BadUsage("give one of --offset, --since, --to-start and --to-end.");
  }
  auto request = AuditedRequest<v1::SeekGroupRequest>(args.reason);
  request.set_group(args.group);
  request.set_topic(args.topic);
  if (args.offset) request.mutable_to()->set_offset(*args.offset);
  if (args.since_ms) request.mutable_to()->set_released_at_ms(*args.since_ms);
  if (args.to_end) request.mutable_to()->set_end(true);
  request.set_dry_run(true);
  ESCROW_ASSIGN_OR_RETURN(const auto plan, context.client.Call(&Admin::SeekGroup, request));
  Report preview = DescribeSeek(SeekResult(args, plan)).Line();
  if (args.dry_run)
    return context.output.Print(SeekResult(args, plan),
                                preview.Line("Dry run: nothing was changed."));
  preview.Line("All from there on is delivered, acknowledged or not. Nothing before it ever is.");
  if (!args.yes) ESCROW_RETURN_IF_ERROR(AskFirst(preview, "Move the group?"));

  // To the very place that was shown, though the topic may have grown since.
  request.mutable_to()->set_offset(plan.offset());
  request.set_dry_run(false);
  ESCROW_ASSIGN_OR_RETURN(const auto moved, context.client.Change(&Admin::SeekGroup, request,
                                                                  "See 'escrowctl audit'."));
  const Json result = SeekResult(args, moved);
  return context.output.Print(result, DescribeSeek(result));
}

void AddGroupSeek(Command& noun) {
  Command& verb = noun.Add("seek", "Move a group on a topic, to replay or to skip", R"(
All from that place on is then owed to the group, and nothing before it but what has been redriven.
The receipts that its consumers hold on this topic become void.

Examples:
  escrowctl group seek billing --topic orders --since 2h --dry-run
  escrowctl group seek dashboard --topic clicks --to-end --reason 'too far behind')");
  GroupSeekArgs& args = verb.Runs(SeekGroup);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.Text("--topic", args.topic, "The topic").Required();
  verb.OptionalNumber("--offset", args.offset, "To this offset");
  verb.Time("--since", args.since_ms, "To a time (2030-01-31T09:00:00Z) or an age (15m)");
  verb.Switch("--to-start", args.to_start, "To the oldest retained message");
  verb.Switch("--to-end", args.to_end, "To the next message to come");
  verb.Switch("--dry-run", args.dry_run, "Only say what it would do");
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

struct GroupDeleteArgs {
  std::string group;
  std::string topic;
  bool discard_owed = false;
  std::string reason;
  bool yes = false;

  std::string subject() const {
    return topic.empty() ? "group " + group : "the position of group " + group + " on " + topic;
  }
};

absl::Status AskBeforeDeletingGroup(Client& client, const GroupDeleteArgs& args) {
  const absl::StatusOr<Json> progress = FetchProgress(client, args.group);
  if (!progress.ok() && !ReadsNothing(progress)) return progress.status();
  Json rows = Json::array();
  for (const Json& row : progress.value_or(Json::array())) {
    if (args.topic.empty() || row.at("topic") == args.topic) rows.push_back(row);
  }
  Report background;
  rows.empty() ? background.Line("It has no such position.")
               : background.Table(rows, GroupColumns());
  return AskFirst(background.Line(), "Delete " + args.subject() + "?");
}

absl::Status DeleteGroup(Context& context, const GroupDeleteArgs& args) {
  if (!args.yes) ESCROW_RETURN_IF_ERROR(AskBeforeDeletingGroup(context.client, args));
  auto request = AuditedRequest<v1::DeleteGroupRequest>(args.reason);
  request.set_group(args.group);
  request.set_topic(args.topic);
  request.set_discard_owed(args.discard_owed);
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::DeleteGroup, request,
                                                                  "See 'escrowctl audit'."));
  const Json result = {
      {"group", args.group}, {"topics", reply.topics()}, {"discarded", reply.discarded()}};
  return context.output.Print(
      result, Report()
                  .Line("Deleted " + args.subject() + ".")
                  .Fields(result, {{"Unacknowledged, now discarded", "discarded", AsCountIfAny}}));
}

void AddGroupDelete(Command& noun) {
  Command& verb = noun.Add("delete", "Forget a group's positions, dead letters and settings", R"(
Its next pull makes it anew, at the oldest message by default, so stop its consumers first.

Examples:
  escrowctl group delete old-dashboard --discard-owed
  escrowctl group delete billing --topic clicks)");
  GroupDeleteArgs& args = verb.Runs(DeleteGroup);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.Text("--topic", args.topic, "Only its position on this topic");
  verb.Switch("--discard-owed", args.discard_owed, "Even if it has not acknowledged everything");
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
}

}  // namespace

void AddGroup(Command& program) {
  Command& noun = program.Add(
      "group", "See how far consumer groups have come, and move or pause them", kGroupNotes);
  AddGroupList(noun);
  AddGroupShow(noun);
  AddGroupCreate(noun);
  AddGroupSet(noun);
  AddGroupPause(noun);
  AddGroupForgetFilter(noun);
  AddGroupSeek(noun);
  AddGroupDelete(noun);
}

}  // namespace escrow::ctl
