// escrowctl producer: producer groups, and how their transactions are checked.
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kProducerNotes = R"(
The broker checks back about a transaction with any producer of its group. A group is listed while
it has a connection, an undecided transaction or settings of its own.

Columns:
  CONNECTED   Its producers that are connected now
  CHECKERS    Those of them that answer checks. With none, its transactions cannot be checked.
  SETTINGS    Where it differs from the broker's flags

Examples:
  escrowctl producer list
  escrowctl producer pause orders --reason 'its database is being restored')";

std::string AsChecksState(const Json& settings) {
  return settings.at("paused") == true ? "paused" : "running";
}

std::string AsExhaustion(const Json& rolls_back) {
  return rolls_back == true ? "rollback" : "park";
}

// Titled as the flags are.
Columns CheckSettingsFields() {
  return {{"check-after", "check_after_ms", AsDuration},
          {"check-interval", "check_interval_ms", AsDuration},
          {"check-interval-max", "check_interval_max_ms", AsDuration},
          {"check-timeout", "check_timeout_ms", AsDuration},
          {"max-checks", "max_checks"},
          {"on-checks-exhausted", "roll_back_when_exhausted", AsExhaustion},
          {"rollback-grace", "rollback_grace_ms", AsDuration}};
}

std::string AsOverrides(const Json& overrides) {
  Json shown = Json::object();
  for (const Column& field : CheckSettingsFields()) {
    if (overrides.contains(field.key)) shown[field.title] = field.format(overrides.at(field.key));
  }
  return AsText(shown);
}

struct ProducerArgs {
  std::string group;
};

absl::Status ListProducerGroups(Context& context, const ProducerArgs& /*args*/) {
  ListPrinter list(context.output, {{"GROUP", "group"},
                                    {"UNDECIDED", "undecided"},
                                    {"CONNECTED", "connected"},
                                    {"CHECKERS", "checkers"},
                                    {"CHECKS", "settings", AsChecksState},
                                    {"SETTINGS", "overrides", AsOverrides}});
  const auto print_page = [&](const v1::ListProducerGroupsResponse& page) {
    return list.PrintUpTo(0, ToJson(page.groups()));
  };
  return list.Finish(context.client.ForEachPage(&Admin::ListProducerGroups, {}, print_page),
                     "No producer group has a connection, an undecided transaction or settings.");
}

absl::Status PrintProducerGroup(Context& context, const v1::ProducerGroupInfo& group) {
  const Json result = ToJson(group);
  Report report;
  report.Fields(result, {{"Producer group", "group"},
                         {"Undecided", "undecided"},
                         {"Connected", "connected"},
                         {"Checkers", "checkers"},
                         {"Check-backs", "settings", AsChecksState}});
  report.Line().Fields(result.at("settings"), CheckSettingsFields());
  if (!group.members().empty()) {
    report.Line().Table(
        result.at("members"),
        {{"PRODUCER", "id"}, {"ANSWERS CHECKS", "answers_checks"}, {"NAME", "name"}});
  }
  return context.output.Print(result, report);
}

absl::Status ShowProducerGroup(Context& context, const ProducerArgs& args) {
  v1::ListProducerGroupsRequest request;
  request.set_group(args.group);
  ESCROW_ASSIGN_OR_RETURN(const auto found,
                          context.client.Call(&Admin::ListProducerGroups, request));
  if (!found.groups().empty()) return PrintProducerGroup(context, found.groups(0));
  return Refused(
      "producer group '", args.group,
      "' has no connection, undecided transaction or settings; see 'escrowctl producer list'.");
}

struct ProducerSetArgs {
  // For a duration that is not given, since 0 may be meant.
  static constexpr std::chrono::milliseconds kUnset{-1};

  std::string group;
  std::chrono::milliseconds after = kUnset;
  std::chrono::milliseconds interval = kUnset;
  std::chrono::milliseconds interval_max = kUnset;
  std::chrono::milliseconds timeout = kUnset;
  std::chrono::milliseconds rollback_grace = kUnset;
  std::optional<std::uint32_t> max_checks;
  std::string on_exhausted;
  std::optional<bool> paused;
  bool reset = false;
  bool yes = false;
  std::string reason;

  // Only what the flags name.
  v1::CheckSettings Changes() const {
    const auto ms = [](std::chrono::milliseconds time) {
      return static_cast<std::uint32_t>(time.count());
    };
    v1::CheckSettings changes;
    if (after != kUnset) changes.set_check_after_ms(ms(after));
    if (interval != kUnset) changes.set_check_interval_ms(ms(interval));
    if (interval_max != kUnset) changes.set_check_interval_max_ms(ms(interval_max));
    if (timeout != kUnset) changes.set_check_timeout_ms(ms(timeout));
    if (rollback_grace != kUnset) changes.set_rollback_grace_ms(ms(rollback_grace));
    if (max_checks) changes.set_max_checks(*max_checks);
    if (!on_exhausted.empty()) changes.set_roll_back_when_exhausted(on_exhausted == "rollback");
    if (paused) changes.set_paused(*paused);
    return changes;
  }
};

absl::Status SetProducerGroup(Context& context, const ProducerSetArgs& args) {
  auto request = AuditedRequest<v1::ConfigureProducerGroupRequest>(args.reason);
  request.set_group(args.group);
  request.set_reset(args.reset);
  *request.mutable_settings() = args.Changes();
  if (!args.reset && request.settings().ByteSizeLong() == 0) {
    return BadUsage("name a setting to change. See 'escrowctl producer set --help'.");
  }
  ESCROW_RETURN_IF_ERROR(AskBeforeSetting(
      args.yes, "the check-backs of producer group " + args.group, request.settings()));
  ESCROW_ASSIGN_OR_RETURN(const auto reply,
                          context.client.Change(&Admin::ConfigureProducerGroup, request));
  ESCROW_RETURN_IF_ERROR(PrintProducerGroup(context, reply.group()));
  if (reply.group().connected() == 0 && reply.group().undecided() == 0) {
    PrintNotice(
        "Note: producer group " + args.group +
        " has no connection and nothing undecided. Check its name with 'escrowctl producer list'.");
  }
  return absl::OkStatus();
}

ProducerSetArgs& RunsOnProducerGroup(Command& verb) {
  ProducerSetArgs& args = verb.Runs(SetProducerGroup);
  verb.Text("GROUP", args.group, "The producer group").Required();
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
  return args;
}

void AddProducerSet(Command& noun) {
  Command& verb = noun.Add("set", "Change a group's check-back settings", R"(
Each overrides the broker's flag of that name, and lasts across restarts. Those that are not named
stay as they are. Checks that are scheduled already keep their time.

Examples:
  escrowctl producer set imports --check-after 5m --max-checks 60
  escrowctl producer set imports --reset)");
  ProducerSetArgs& args = RunsOnProducerGroup(verb);
  constexpr std::chrono::milliseconds kLeast{1};
  constexpr std::chrono::hours kMost{24};
  verb.Duration("--check-after", args.after, "The time until the first check", {}, kMost);
  verb.Duration("--check-interval", args.interval, "The first wait between checks", kLeast, kMost);
  verb.Duration("--check-interval-max", args.interval_max, "The longest such wait", kLeast, kMost);
  verb.Duration("--check-timeout", args.timeout, "The time allowed for an answer", kLeast, kMost);
  verb.OptionalNumber("--max-checks", args.max_checks, "Checks before they are exhausted");
  verb.Choice("--on-checks-exhausted", args.on_exhausted, {"park", "rollback"},
              "What then becomes of the transaction");
  verb.Duration("--rollback-grace", args.rollback_grace,
                "The wait for a commit after an unconfirmed rollback; 0s if all share one database",
                {}, std::chrono::days(30));
  verb.Switch("--reset", args.reset, "First go back to the broker's settings; a pause stays");
}

}  // namespace

void AddProducer(Command& program) {
  Command& noun =
      program.Add("producer", "See producer groups, and govern their checks", kProducerNotes);
  noun.Add("list", "List the producer groups", R"(
Example:
  escrowctl producer list --json)")
      .Runs(ListProducerGroups);

  Command& show = noun.Add("show", "Show a group's settings and connected producers", R"(
Example:
  escrowctl producer show orders)");
  show.Text("GROUP", show.Runs(ShowProducerGroup).group, "The producer group").Required();

  RunsOnProducerGroup(noun.Add("pause", "Stop checking back with a group", R"(
Do this while its database would give wrong answers. Its producers can still send and decide.
The pause lasts across restarts.

Example:
  escrowctl producer pause orders --reason 'its database is being restored')"))
      .paused = true;
  RunsOnProducerGroup(noun.Add("resume", "Check back with a group again", R"(
Example:
  escrowctl producer resume orders)"))
      .paused = false;
  AddProducerSet(noun);
}

}  // namespace escrow::ctl
