// escrowctl xa: see XA branches, and settle those whose transaction manager is gone.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

using Force = v1::ForceBranchRequest;

constexpr const char* kXaNotes = R"(
A branch is the broker's part of a global transaction, which a transaction manager decides. Its name
is its Xid: the format id, the global id in hex and the qualifier in hex, joined by colons.

States:
  active               A producer may add sends and acks to it.
  suspended            Its producers have put it aside, and not ended it.
  idle                 Ended, and not yet prepared. Like those above, it can time out.
  prepared             It waits for its manager, without limit.
  rollback_only        Its work was undone before it was prepared. Its manager has yet to hear that.
  heuristic_commit     An operator committed it. Its manager is told so until it is forgotten.
  heuristic_rollback   An operator rolled it back, likewise.

Columns:
  TRANSACTION   Its transaction's id, which the other commands take in place of the name
  AGE           The time since it was started
  TEXT          The global id and the qualifier, where they are printable

Examples:
  escrowctl xa list --state prepared
  escrowctl xa show 1:6f726465722d3137:01)";

constexpr const char* kBranchHelp = "A branch's name, or the id of its transaction";

constexpr const char* kHeuristicWarning =
    "Deciding a prepared branch by hand is a heuristic outcome, and can break atomicity: the other "
    "resources of its global transaction may go the opposite way.";

std::string AsXidText(const Json& branch) {
  const Json& global_id = branch.at("global_id_text");
  const Json& qualifier = branch.at("qualifier_text");
  std::string first = global_id.is_null() ? "" : AsText(global_id);
  if (qualifier.is_null() || AsText(qualifier).empty()) return first;
  return absl::StrCat(first.empty() ? "-" : first, " / ", AsText(qualifier));
}

std::string AsContest(const Json& contested) {
  return contested == true ? "yes: its manager has asked for the opposite" : "";
}

std::string AsBranchState(const Json& branch) {
  return AsText(branch.at("state")) + (branch.at("contested") == true ? " (contested)" : "");
}

Report BranchSummary(const Json& branch) {
  return Report().Fields(branch, {{"Branch", "name"},
                                  {"Global id", "global_id_text"},
                                  {"Qualifier", "qualifier_text"},
                                  {"State", "state"},
                                  {"Why", "why"},
                                  {"Transaction", "transaction_id"},
                                  {"Producer group", "group"},
                                  {"Messages", "message_count"},
                                  {"Acks", "ack_count"},
                                  {"Began", "started_at_ms", AsTime},
                                  {"Prepared", "prepared_at_ms", AsTime},
                                  {"Decided", "decision", AsDecision},
                                  {"Contested", "contested", AsContest}});
}

absl::StatusOr<v1::BranchInfo> FetchBranch(Context& context, const std::string& name) {
  v1::GetBranchRequest request;
  request.set_name(name);
  ESCROW_ASSIGN_OR_RETURN(const auto found, context.client.Call(&Admin::GetBranch, request));
  return found.branch();
}

struct XaListArgs {
  std::string state;
  std::uint64_t limit = 0;
};

absl::Status ListBranches(Context& context, const XaListArgs& args) {
  v1::BranchState state = v1::BRANCH_STATE_UNSPECIFIED;
  v1::BranchState_Parse("BRANCH_STATE_" + absl::AsciiStrToUpper(args.state), &state);
  v1::ListBranchesRequest request;
  request.set_state(state);

  ListPrinter list(context.output, {{"TRANSACTION", "transaction_id"},
                                    {"STATE", "", AsBranchState},
                                    {"GROUP", "group"},
                                    {"AGE", "age_ms", AsDuration},
                                    {"MESSAGES", "message_count"},
                                    {"ACKS", "ack_count"},
                                    {"TEXT", "", AsXidText},
                                    {"NAME", "name"}});
  const std::uint64_t limit = args.limit == 0 ? UINT64_MAX : args.limit;
  bool stopped = false;
  const auto print_page = [&](const v1::ListBranchesResponse& page) -> absl::StatusOr<bool> {
    Json rows = Json::array();
    for (const v1::BranchInfo& branch : page.branches()) {
      stopped = list.count() + rows.size() == limit;
      if (stopped) break;
      rows.emplace_back(ToJson(branch))["age_ms"] =
          std::max<std::int64_t>(0, page.listed_at_ms() - branch.started_at_ms());
    }
    ESCROW_RETURN_IF_ERROR(list.Print(rows));
    return !stopped;
  };
  const absl::Status listed = context.client.ForEachPage(&Admin::ListBranches, request, print_page);
  if (stopped && !context.output.json()) {
    PrintNotice(absl::StrCat("Stopped at --limit ", limit, "; there are more."));
  }
  return list.Finish(listed, args.state.empty() ? "There is no XA branch."
                                                : "No XA branch is " + args.state + ".");
}

void AddXaList(Command& noun) {
  Command& verb = noun.Add("list", "List the branches that their managers have not finished", R"(
Examples:
  escrowctl xa list
  escrowctl xa list --state prepared --json)");
  XaListArgs& args = verb.Runs(ListBranches);
  verb.Choice("--state", args.state,
              {"active", "suspended", "idle", "prepared", "rollback_only", "heuristic_commit",
               "heuristic_rollback"},
              "Only those in this state");
  verb.Number("--limit", args.limit, "Stop after this many; 0, the default, lists all");
}

struct XaShowArgs {
  std::string name;
};

absl::Status ShowBranch(Context& context, const XaShowArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const v1::BranchInfo branch, FetchBranch(context, args.name));
  Json result = ToJson(branch);
  Report report = BranchSummary(result);

  v1::GetTransactionRequest request;
  request.set_id(branch.transaction_id());
  const auto found = context.client.Call(&Admin::GetTransaction, request);
  if (RefusalCode(found.status()) == v1::Error::TRANSACTION_NOT_FOUND) {
    result["transaction"] = nullptr;
    report.Line().Line("Retention has removed its messages and history.");
  } else {
    ESCROW_RETURN_IF_ERROR(found.status());
    result["transaction"] = ToJson(*found);
    DescribeContent(result["transaction"], report);
  }
  return context.output.Print(result, report);
}

void AddXaShow(Command& noun) {
  Command& verb = noun.Add("show", "Show a branch, with its messages and history", R"(
Once its manager has finished with it, 'escrowctl txn show' still finds its transaction.

Examples:
  escrowctl xa show 1:6f726465722d3137:01
  escrowctl xa show 5f0c2a9e41d7b386-17 --json)");
  verb.Text("BRANCH", verb.Runs(ShowBranch).name, kBranchHelp).Required();
}

struct XaForceArgs {
  Force::Action action = Force::ACTION_UNSPECIFIED;
  std::string name;
  std::string reason;
  bool yes = false;
};

// Asking about these would mislead. They are refused here, since the branch may move on before the
// broker could refuse them.
absl::Status CheckForceApplies(const v1::BranchInfo& branch, Force::Action action) {
  if (branch.has_decision()) return absl::OkStatus();
  if (action == Force::FORGET) {
    return Refused("branch ", branch.name(),
                   " is undecided, so it cannot be forgotten. Commit it or roll it back first.");
  }
  if (action == Force::ROLLBACK || branch.state() == v1::BRANCH_STATE_PREPARED)
    return absl::OkStatus();
  return Refused("branch ", branch.name(),
                 " is not prepared, so its work may be incomplete. It can only be rolled back.");
}

bool ConfirmForce(const v1::BranchInfo& branch, Force::Action action) {
  Report background = BranchSummary(ToJson(branch)).Line();
  if (action == Force::FORGET) {
    background.Line("Its manager will not hear of this outcome, even if it wants the opposite.");
    return Confirm(background, "Forget it?");
  }
  if (branch.has_decision()) return true;
  const bool prepared = branch.state() == v1::BRANCH_STATE_PREPARED;
  background.Line(prepared ? kHeuristicWarning
                           : "It is not prepared yet. If its manager prepares it before you "
                             "answer, this is a heuristic outcome, which can break atomicity.");
  return Confirm(background,
                 action == Force::COMMIT
                     ? "Commit it, and deliver its messages, except those meant for a rollback?"
                     : "Roll it back, and drop its messages, except those meant for a rollback?");
}

Report DescribeForced(const v1::ForceBranchResponse& forced, Force::Action action) {
  const v1::BranchInfo& branch = forced.branch();
  if (action == Force::FORGET) return Report().Line(branch.name() + " is forgotten.");
  Report report;
  report.Line(absl::StrCat(branch.name(), forced.repeated() ? " was already" : " is",
                           action == Force::COMMIT ? " committed." : " rolled back."));
  if (branch.state() == v1::BRANCH_STATE_ROLLBACK_ONLY) return report;
  return report.Line(
      "This is a heuristic outcome. See that the other resources of its global transaction agree.");
}

absl::Status ForceBranch(Context& context, const XaForceArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const v1::BranchInfo branch, FetchBranch(context, args.name));
  ESCROW_RETURN_IF_ERROR(CheckForceApplies(branch, args.action));
  if (!args.yes && !ConfirmForce(branch, args.action)) {
    return Refused("nothing was changed. Answer y, or pass --yes.");
  }

  Force request;
  // By now the Xid may name another branch than the one that was shown.
  request.set_name(branch.transaction_id());
  request.set_action(args.action);
  request.set_operator_name(OperatorName());
  request.set_reason(args.reason);
  ESCROW_ASSIGN_OR_RETURN(const auto forced, context.client.Change(&Admin::ForceBranch, request));

  Json result = ToJson(forced.branch());
  result["repeated"] = forced.repeated();
  result["forgotten"] = args.action == Force::FORGET;
  return context.output.Print(result, DescribeForced(forced, args.action));
}

void DeclareForce(Command& verb, Force::Action action) {
  XaForceArgs& args = verb.Runs(ForceBranch);
  args.action = action;
  verb.Text("BRANCH", args.name, kBranchHelp).Required();
  verb.Text("--reason", args.reason, "Why, in at most 256 bytes");
  verb.Switch("-y,--yes", args.yes, "Do not ask first");
}

std::string DecisionNotes(const std::string& verb) {
  return R"(
Deciding a prepared branch by hand is a heuristic outcome, and can break atomicity. Let its manager
recover if it can; otherwise find out first what the other resources did. The decision is final:
repeating it succeeds, and the opposite one is refused. Your name and reason go into the history.

Example:
  escrowctl xa )" +
         verb + " 1:6f726465722d3137:01 --reason 'as the database did' --yes";
}

constexpr const char* kForgetNotes = R"(
A manager forgets a heuristic outcome itself, once it has heard of it. This is for one that will not
come back. It takes only heuristic and rollback-only branches, and does not change their outcome.

Example:
  escrowctl xa forget 1:6f726465722d3137:01 --reason 'its manager is retired' --yes)";

}  // namespace

void AddXa(Command& program) {
  Command& noun = program.Add("xa", "See XA branches, and settle those in doubt", kXaNotes);
  AddXaList(noun);
  AddXaShow(noun);
  DeclareForce(noun.Add("commit", "Commit a prepared branch in its manager's place",
                        DecisionNotes("commit")),
               Force::COMMIT);
  DeclareForce(
      noun.Add("rollback", "Roll a branch back in its manager's place", DecisionNotes("rollback")),
      Force::ROLLBACK);
  DeclareForce(noun.Add("forget", "Stop reporting a branch's outcome to its manager", kForgetNotes),
               Force::FORGET);
}

}  // namespace escrow::ctl
