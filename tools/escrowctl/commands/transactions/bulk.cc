#include "tools/escrowctl/commands/transactions/bulk.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <set>
#include <span>

#include "absl/strings/ascii.h"
#include "tools/escrowctl/client/pipeline.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/txn_views.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kIdsPerTrip = 1000;
// For people; JSON has them all.
constexpr std::size_t kRowsShown = 20;

// While it lives, the first Ctrl-C or SIGTERM only asks to stop. A second one ends the program.
class StopRequest {
 public:
  StopRequest() {
    struct sigaction action = {};
    action.sa_handler = [](int /*signal*/) { Made() = true; };
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  }
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest() {
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  }

  static std::atomic<bool>& Made() {
    static constinit std::atomic<bool> made = false;
    return made;
  }
};

struct Wording {
  const char* verb;
  const char* question;
  const char* done;
  const char* already;
};

Wording WordingOf(const SettleArgs& args) {
  if (args.checks()) return {"check", "Check", "Checks made due", "Decided already"};
  if (args.commits()) return {"commit", "Commit", "Committed", "Committed already"};
  return {"rollback", "Roll back", "Rolled back", "Rolled back already"};
}

bool IsUndecided(const v1::TransactionInfo& transaction) {
  return transaction.wait_reason() != v1::WAIT_REASON_UNSPECIFIED;
}

// Why a key may not mean its undecided transaction; empty if it surely does. `matches` are all that
// have the key, newest first. Decided ones count too, or the key would pass on to another service's
// transaction as soon as the one that was meant is decided.
std::string DoubtAboutKey(const std::vector<v1::TransactionInfo>& matches, bool commits) {
  const auto meant = std::ranges::find_if(matches, IsUndecided);
  if (meant == matches.end()) return "";
  for (auto other = matches.begin(); other != matches.end(); ++other) {
    // A plain send has no group.
    if (other->id() == meant->id() || other->group().empty()) continue;
    if (other->group() != meant->group()) {
      return absl::StrCat("groups ", meant->group(), " and ", other->group(),
                          " both have this key; add --group");
    }
    if (IsUndecided(*other)) return "several undecided transactions have this key; add --topic";
    if (commits && other < meant && other->state() == v1::TRANSACTION_STATE_COMMITTED) {
      return "a later transaction with this key is committed, so this may be an attempt that "
             "failed; add --topic";
    }
  }
  return "";
}

class BulkSettlement {
 public:
  BulkSettlement(Context& context, const SettleArgs& args)
      : context_(context), args_(args), wording_(WordingOf(args)) {}

  absl::Status Run() {
    ESCROW_RETURN_IF_ERROR(args_.selection.is_named() ? SelectByNames() : SelectByFilter());
    if (args_.dry_run)
      return PrintResult(absl::OkStatus(), Preview().Line().Line("Dry run: nothing was changed."));
    if (chosen_.empty()) return PrintResult(absl::OkStatus(), Summary());
    ESCROW_RETURN_IF_ERROR(AskToProceed());
    const absl::Status applied = Apply();
    if (without_checker_ > 0) {
      PrintNotice(
          absl::StrCat("Waiting until a producer of their group connects: ", without_checker_));
    }
    if (paused_ > 0) PrintNotice(absl::StrCat("Waiting until check-backs are resumed: ", paused_));
    return PrintResult(applied, Summary());
  }

 private:
  // Hands each id's reply to `take`, a round trip at a time.
  template <typename Fill, typename Take>
  absl::Status ForEachReply(std::span<const std::string> ids, std::string_view label, Fill fill,
                            Take take) {
    const Progress progress;
    for (std::size_t at = 0; at < ids.size(); at += kIdsPerTrip) {
      if (StopRequest::Made()) return Refused("interrupted. Repeat the command for the rest.");
      Progress::ShowBar(label, at, ids.size());
      const auto batch = ids.subspan(at, std::min(kIdsPerTrip, ids.size() - at));
      std::vector<v1::Command> commands(batch.size());
      for (std::size_t i = 0; i < batch.size(); ++i) fill(batch[i], commands[i]);
      ESCROW_ASSIGN_OR_RETURN(const auto replies, CallAll(context_.client, std::move(commands)));
      for (std::size_t i = 0; i < batch.size(); ++i) take(batch[i], replies[i]);
    }
    return absl::OkStatus();
  }

  absl::Status SelectByNames() {
    ESCROW_ASSIGN_OR_RETURN(const ListFile names, args_.selection.Names());
    if (const auto* file = std::get_if<IdFile>(&names)) return SelectByIds(file->ids);
    ESCROW_RETURN_IF_ERROR(
        args_.selection.ForEachKey(context_.client, std::get<KeyFile>(names),
                                   std::bind_front(&BulkSettlement::SelectByKey, this)));
    if (with_several_messages_ > 0 && !args_.checks()) {
      PrintNotice(
          absl::StrCat("Transactions of several messages, which are settled whole, "
                       "whatever keys the others have: ",
                       with_several_messages_));
    }
    return absl::OkStatus();
  }

  // A key stands for its one undecided transaction. A check does no harm, so it takes all that the
  // key may mean. Without any, the latest says how it ended.
  void SelectByKey(const std::string& key, const std::vector<v1::TransactionInfo>& matches) {
    if (matches.empty()) return FailKey(key, "key_not_found", "no transaction has this key");
    const std::string doubt = args_.checks() ? "" : DoubtAboutKey(matches, args_.commits());
    if (!doubt.empty()) {
      return FailKey(key, "ambiguous_key", doubt + ", or take the id from 'escrowctl txn find'");
    }
    std::map<std::string, const v1::TransactionInfo*> meant;
    for (const v1::TransactionInfo& match : matches) {
      if (IsUndecided(match)) meant[match.id()] = &match;
    }
    if (meant.empty()) {
      // A plain send has no group.
      const auto latest =
          std::ranges::find_if(matches, [](const auto& match) { return !match.group().empty(); });
      const v1::TransactionInfo& decided = latest == matches.end() ? matches.front() : *latest;
      if (!decided.has_decision()) return FailKey(key, "key_not_found", "it was decided long ago");
      meant[decided.id()] = &decided;
    }
    const std::size_t earlier_failures = failures_.size();
    for (const auto& [id, transaction] : meant) {
      if (found_by_key_.insert(id).second) Select(*transaction);
    }
    for (std::size_t i = earlier_failures; i < failures_.size(); ++i) failures_[i]["key"] = key;
  }

  void FailKey(const std::string& key, const char* code, const std::string& why) {
    failures_.push_back({{"id", nullptr}, {"key", key}, {"code", code}, {"message", why}});
  }

  // Looking them up keeps a mistyped id from being barred as "rolled back".
  absl::Status SelectByIds(std::span<const std::string> ids) {
    const auto fill = [](const std::string& id, v1::Command& command) {
      command.mutable_get_transaction()->set_id(id);
      command.mutable_get_transaction()->set_first_part(kNoParts);
    };
    return ForEachReply(ids, "Looking up", fill,
                        [&](const std::string& id, const v1::Reply& reply) {
                          reply.has_error() ? Fail(id, reply.error())
                                            : Select(reply.get_transaction().transaction());
                        });
  }

  absl::Status SelectByFilter() {
    return args_.selection.ForEachMatch(
        context_.client, [&](const v1::TransactionInfo& transaction) { Select(transaction); });
  }

  void Select(const v1::TransactionInfo& transaction) {
    const bool committed = transaction.state() == v1::TRANSACTION_STATE_COMMITTED;
    if (committed || transaction.state() == v1::TRANSACTION_STATE_ROLLED_BACK) {
      if (args_.checks() || committed == args_.commits()) return void(++already_);
      const Json decision = ToJson(transaction).at("decision");
      return Fail(transaction.id(), "conflict",
                  absl::StrCat(committed ? "it was committed " : "it was rolled back ",
                               decision.is_null() ? "long ago" : AsDecision(decision)));
    }
    if (!transaction.branch().empty()) {
      return LeaveAlone(transaction, "xa_branch", "it is an XA branch; see 'escrowctl xa'");
    }
    if (transaction.wait_reason() == v1::WAIT_REASON_OPEN && (args_.checks() || args_.commits())) {
      return LeaveAlone(transaction, "open", "its producer may still add to it");
    }
    chosen_.push_back(transaction.id());
    if (transaction.messages() > 1) ++with_several_messages_;
    ++kinds_[{transaction.group(), transaction.wait_reason()}];
  }

  // A filter may match what cannot be settled this way. To name it is a mistake.
  void LeaveAlone(const v1::TransactionInfo& transaction, const char* code, const char* why) {
    args_.selection.is_named() ? Fail(transaction.id(), code, why) : void(++left_alone_);
  }

  void Fail(const std::string& id, const Json& code, const std::string& why) {
    failures_.push_back({{"id", id}, {"code", code}, {"message", why}});
  }

  void Fail(const std::string& id, const v1::Error& error) {
    Fail(id, ToJson(error.code()), error.message());
  }

  absl::Status AskToProceed() const {
    if (args_.yes) {
      if (!args_.checks()) PrintNotice(kGuardWarning);
      return absl::OkStatus();
    }
    Report background = Preview().Line();
    if (!args_.checks()) background.Line(kGuardWarning);
    return AskFirst(background, absl::StrCat(wording_.question, " ",
                                             Counted(chosen_.size(), "transaction"), "?"));
  }

  absl::Status Apply() {
    v1::Command model;
    if (args_.checks()) {
      *model.mutable_check_now() = AuditedRequest<v1::CheckNowRequest>(args_.reason);
    } else {
      *model.mutable_force_decision() = AuditedRequest<v1::ForceDecisionRequest>(args_.reason);
      model.mutable_force_decision()->set_outcome(args_.outcome);
    }
    const auto fill = [&](const std::string& id, v1::Command& command) {
      command = model;
      args_.checks() ? command.mutable_check_now()->set_id(id)
                     : command.mutable_force_decision()->set_id(id);
      ++sent_;
    };
    const StopRequest stop;
    absl::Status status = ForEachReply(
        chosen_, wording_.done, fill, [&](const auto& id, const auto& reply) { Tally(id, reply); });
    if (sent_ == answered_) return status;
    return {status.code(), absl::StrCat(status.message(), " The outcome is unknown for ",
                                        sent_ - answered_, ". It is safe to repeat the command.")};
  }

  void Tally(const std::string& id, const v1::Reply& reply) {
    ++answered_;
    if (reply.force_decision().repeated() ||
        (args_.checks() && reply.error().code() == v1::Error::CONFLICT)) {
      ++already_;
    } else if (reply.has_error()) {
      Fail(id, reply.error());
    } else {
      ++done_;
      if (args_.checks() && reply.check_now().checkers() == 0) ++without_checker_;
      if (reply.check_now().paused()) ++paused_;
    }
  }

  Json Counts() const {
    return {{"action", wording_.verb},
            {"dry_run", args_.dry_run},
            {"chosen", chosen_.size()},
            {"done", done_},
            {"already", already_},
            {"left_alone", left_alone_},
            {"failed", failures_.size()},
            {"unknown", sent_ - answered_},
            {"not_tried", chosen_.size() - sent_}};
  }

  Report Describe(Columns fields, const char* failed) const {
    fields.insert(fields.end(), {{wording_.already, "already", AsCountIfAny},
                                 {"Left alone, as open or XA", "left_alone", AsCountIfAny},
                                 {failed, "failed", AsCountIfAny}});
    Report report;
    report.Fields(Counts(), fields);
    if (failures_.empty()) return report;
    Columns columns = {{"ID", "id"}, {"PROBLEM", "message"}};
    if (failures_.front().contains("key")) columns.insert(columns.begin(), Column{"KEY", "key"});
    return report.Line().TableUpTo(kRowsShown, failures_, columns, "--json lists them all");
  }

  Report Preview() const {
    Report report =
        Describe({{absl::StrCat("To ", absl::AsciiStrToLower(wording_.question)), "chosen"}},
                 "Not possible");
    Json rows = Json::array();
    for (const auto& [kind, count] : kinds_) {
      rows.push_back({{"group", kind.first}, {"reason", ToJson(kind.second)}, {"count", count}});
    }
    if (rows.empty()) return report;
    return report.Line().TableUpTo(
        kRowsShown, rows, {{"GROUP", "group"}, {"WAIT REASON", "reason"}, {"COUNT", "count"}},
        "see 'escrowctl txn count'");
  }

  Report Summary() const {
    return Describe({{wording_.done, "done"},
                     {"Outcome unknown", "unknown", AsCountIfAny},
                     {"Not tried", "not_tried", AsCountIfAny}},
                    "Failed");
  }

  absl::Status PrintResult(absl::Status status, const Report& report) const {
    Json result = Counts();
    result["failures"] = failures_;
    if (args_.dry_run) result["ids"] = chosen_;
    status.Update(context_.output.Print(result, report));
    if (!status.ok() || failures_.empty()) return status;
    return Refused("that is not possible for ", Counted(failures_.size(), "transaction"), ".");
  }

  Context& context_;
  const SettleArgs& args_;
  const Wording wording_;

  std::vector<std::string> chosen_;
  // Several keys may lead to one transaction.
  std::set<std::string> found_by_key_;
  // Counts the chosen ones by group and reason.
  std::map<std::pair<std::string, v1::WaitReason>, std::uint64_t> kinds_;
  Json failures_ = Json::array();
  std::size_t with_several_messages_ = 0;
  std::size_t sent_ = 0;
  std::size_t answered_ = 0;
  std::size_t done_ = 0;
  std::size_t already_ = 0;
  std::size_t left_alone_ = 0;
  std::size_t without_checker_ = 0;
  std::size_t paused_ = 0;
};

}  // namespace

absl::Status SettleMany(Context& context, const SettleArgs& args) {
  if (!args.yes && !args.dry_run) ESCROW_RETURN_IF_ERROR(args.selection.list.CheckCanAsk());
  return BulkSettlement(context, args).Run();
}

}  // namespace escrow::ctl
