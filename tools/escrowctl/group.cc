// escrowctl group: consumer groups and their lag.
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/nouns.h"
#include "tools/escrowctl/start_flags.h"
#include "tools/escrowctl/views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kGroupNotes = R"(
Each consumer group gets every message of a topic, and the group's consumers share them.

Columns:
  LAG        Messages not acknowledged yet, the leased and retrying ones included
  LEASED     Messages that a consumer holds now
  RETRYING   Messages given back or timed out, which will be delivered again
  QUEUED     Messages that wait for the ack of an earlier one with their ordering key
  NEXT       The first offset that was never delivered
  WAITING    Pulls that wait for a message. With lag and none leased or waiting, nobody consumes.
  EXPIRED    Messages that retention deleted unacknowledged, which 'group set' has to allow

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

absl::Status ShowGroup(Context& context, const GroupArgs& args) {
  v1::ListGroupsRequest request;
  request.set_group(args.group);
  std::uint64_t lag = 0;
  Json topics = Json::array();
  const auto gather = [&](const v1::ListGroupsResponse& page) -> absl::StatusOr<bool> {
    for (const v1::GroupInfo& progress : page.groups()) {
      lag += progress.lag();
      topics.push_back(ToJson(progress));
    }
    return true;
  };
  ESCROW_RETURN_IF_ERROR(context.client.ForEachPage(&Admin::ListGroups, request, gather));

  Json result;
  result["group"] = args.group;
  result["lag"] = lag;
  result["topics"] = topics;
  result["settings"] = topics.empty() ? Json::object() : topics.front().at("settings");
  Report report;
  report.Fields(result, {{"Group", "group"}, {"Lag", "lag"}}).Line();
  report.Fields(result.at("settings"), GroupSettingsFields()).Line().Table(topics, GroupColumns());
  return context.output.Print(result, report);
}

void AddGroupShow(Command& noun) {
  Command& verb = noun.Add("show", "Show one group's progress through its topics", R"(
Example:
  escrowctl group show billing)");
  verb.Text("GROUP", verb.Runs(ShowGroup).group, "The consumer group").Required();
}

struct GroupCreateArgs {
  std::string group;
  std::string topic;
  StartFlags start;
};

absl::Status CreateGroup(Context& context, const GroupCreateArgs& args) {
  v1::CreateGroupRequest request;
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
}

struct GroupSetArgs {
  std::string group;
  bool let_expire = false;
  bool keep = false;
  std::optional<std::uint32_t> max_attempts;
  std::vector<std::chrono::milliseconds> back_off;

  // Only what the flags name.
  v1::GroupSettings Changes() const {
    v1::GroupSettings changes;
    if (let_expire || keep) changes.set_let_expire(let_expire);
    if (max_attempts) changes.set_max_attempts(*max_attempts);
    for (const std::chrono::milliseconds delay : back_off) {
      changes.mutable_back_off()->add_delays_ms(static_cast<std::uint32_t>(delay.count()));
    }
    return changes;
  }
};

absl::Status SetGroup(Context& context, const GroupSetArgs& args) {
  v1::ConfigureGroupRequest request;
  request.set_group(args.group);
  *request.mutable_settings() = args.Changes();
  if (request.settings().ByteSizeLong() == 0) {
    return BadUsage("name a setting to change. See 'escrowctl group set --help'.");
  }
  ESCROW_ASSIGN_OR_RETURN(const auto reply, context.client.Change(&Admin::ConfigureGroup, request));

  Json result;
  result["group"] = args.group;
  result["settings"] = ToJson(reply.settings());
  Report report;
  report.Line("Group " + args.group + " now has these settings:");
  return context.output.Print(result, report.Fields(result.at("settings"), GroupSettingsFields()));
}

void AddGroupSet(Command& noun) {
  Command& verb = noun.Add("set", "Change a group's settings", R"(
Settings hold on all of the group's topics, and may be made before its first pull.
Those that are not named stay as they are.

Examples:
  escrowctl group set dashboard --let-expire
  escrowctl group set billing --max-attempts 5 --back-off 1s,10s,1m)");
  GroupSetArgs& args = verb.Runs(SetGroup);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  const Flag let_expire = verb.Switch("--let-expire", args.let_expire,
                                      "Let retention delete what the group has not acknowledged");
  verb.Switch("--keep", args.keep, "Keep that however old it is, as by default")
      .Excludes(let_expire);
  verb.OptionalNumber("--max-attempts", args.max_attempts,
                      "Deliveries before a message becomes a dead letter; 0 for no limit");
  verb.Durations("--back-off", args.back_off,
                 "The waits after the first, second... failure; the last repeats",
                 std::chrono::hours(12));
}

}  // namespace

void AddGroup(Command& program) {
  Command& noun = program.Add("group", "See how far consumer groups have come", kGroupNotes);
  AddGroupList(noun);
  AddGroupShow(noun);
  AddGroupCreate(noun);
  AddGroupSet(noun);
}

}  // namespace escrow::ctl
