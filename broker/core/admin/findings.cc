#include "broker/core/admin/findings.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "broker/core/access/conceal.h"
#include "broker/core/access/footprint.h"
#include "broker/core/admin/backlogs.h"
#include "broker/core/admin/cluster_findings.h"
#include "broker/core/admin/conflicts.h"
#include "broker/core/admin/wait_reason.h"
#include "common/utf8.h"

namespace escrow::core {
namespace {

using v1::Finding;

constexpr std::size_t kMostFindings = 1000;
constexpr std::size_t kLongestDetail = 512;
// Each costs a read of the log.
constexpr std::size_t kConflictsExamined = 100;
constexpr Millis kRecentConflict = std::chrono::hours(24);
// What is ordinary, such as a transaction in hand or a gap between pulls, ends well within this.
constexpr Millis kOrdinaryWait = std::chrono::minutes(1);
// Longer than a restart of its consumers takes.
constexpr Millis kLongUnusedFilter = std::chrono::minutes(5);
// For consumers to come back after the broker has begun to serve.
constexpr Millis kReturnOfConsumers = std::chrono::seconds(30);
// Of groups whose oldest message has changed since the last look. The next look goes on with
// others.
constexpr std::size_t kAgesLookedUp = 2000;
constexpr Millis kCertificateNotice = std::chrono::days(30);
constexpr Millis kCertificateUrgent = std::chrono::days(3);

struct WaitRule {
  v1::WaitReason reason;
  Finding::Kind kind;
  Finding::Severity severity;
  // Then it counts only after kOrdinaryWait.
  bool is_ordinary;
  absl::string_view predicate;
};

// An unconfirmed rollback has none: it is meant to wait for long, and ends by itself.
constexpr auto kWaitRules = std::to_array<WaitRule>({
    {v1::WAIT_REASON_NO_CHECKER, Finding::NO_CHECKER, Finding::STUCK, false, "with nobody to ask"},
    {v1::WAIT_REASON_PARKED, Finding::PARKED, Finding::STUCK, false, "parked"},
    {v1::WAIT_REASON_DAMAGED, Finding::DAMAGED, Finding::STUCK, false, "damaged on disk"},
    {v1::WAIT_REASON_UNKNOWN, Finding::UNKNOWN, Finding::WATCH, false, "answered \"unknown\""},
    {v1::WAIT_REASON_PAUSED, Finding::PAUSED, Finding::WATCH, false, "not being checked"},
    {v1::WAIT_REASON_MANAGER, Finding::MANAGER, Finding::WATCH, true, "in doubt under XA"},
    {v1::WAIT_REASON_CHECK_QUEUED, Finding::CHECK_QUEUED, Finding::WATCH, true,
     "queued for a check"},
    {v1::WAIT_REASON_ASKING, Finding::ASKING, Finding::WATCH, true, "being checked"},
    {v1::WAIT_REASON_OPEN, Finding::OPEN, Finding::WATCH, true, "still open"},
    {v1::WAIT_REASON_PRODUCER, Finding::PRODUCER, Finding::WATCH, true,
     "not decided by the producer"},
});

// The examined transactions of one producer group that wait for one reason.
struct WaitTally {
  const Transaction* oldest = nullptr;
  std::uint64_t count = 0;
  bool has_checker = true;
};

struct GroupTally {
  const ProducerGroup* group = nullptr;
  std::size_t examined = 0;
  std::map<v1::WaitReason, WaitTally> by_reason;

  bool is_complete() const { return examined == group->undecided; }
};
using GroupTallies = std::map<absl::string_view, GroupTally>;

std::string CountOf(std::uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Names may have a '|', and a remedy is there to be pasted.
std::string AsShellWord(const std::string& name) {
  return absl::StrContains(name, '|') ? "'" + name + "'" : name;
}

std::string RemedyForWait(Finding::Kind kind, const std::string& group, bool has_checker) {
  const std::string flag = " -g " + AsShellWord(group);
  const std::string list = absl::StrCat("escrowctl txn list", flag, " --wait-reason ",
                                        absl::AsciiStrToLower(Finding::Kind_Name(kind)));
  switch (kind == Finding::PARKED && !has_checker ? Finding::NO_CHECKER : kind) {
    case Finding::NO_CHECKER:
      return "Start a producer of that group that answers checks.";
    case Finding::PARKED:
      return "Mend the checker, then: escrowctl txn check" + flag + " --state parked";
    case Finding::DAMAGED:
      return "Look in the producer's database, and decide by hand; see which: " + list;
    case Finding::UNKNOWN:
      return "Read the checker's error: " + list;
    case Finding::PAUSED:
      return "They are checked once check-backs are resumed.";
    case Finding::MANAGER:
      return "Let the transaction manager recover; see: escrowctl xa list";
    case Finding::CHECK_QUEUED:
    case Finding::ASKING:
      return "Its checkers are slow. Speed them up, or start more producers of that group.";
    default:
      return "Find out what keeps its producer from deciding; see which: " + list;
  }
}

class FindingRules : FindingSources {
 public:
  FindingRules(const FindingSources& sources, const Rights& rights)
      : FindingSources(sources), rights_(rights) {}

  void Run(const v1::GetStatusRequest& request, v1::GetStatusResponse& status) {
    ConcealHolder(rights_, status);
    ExamineBroker(status);
    for (const v1::CertificateInfo& certificate : request.certificates()) {
      ExamineCertificate(certificate, request.cluster().node());
    }
    for (Finding& found : FindClusterProblems(request.cluster())) {
      if (Finding* finding = Add(found.kind(), found.severity())) *finding = std::move(found);
    }
    ExamineConflicts();
    ExamineBranches(Finding::CONTESTED);
    ExamineTransactions();
    ExamineBranches(Finding::HEURISTIC);
    ExaminePauses();
    const bool is_warm =
        now.wall_ms - status.counters().since_at_ms() >= kReturnOfConsumers.count();
    for (const auto& [key, subscription] : state.subscriptions.by_key()) {
      ExamineSubscription(*subscription, is_warm);
    }

    watched_.resize(std::min(watched_.size(), kMostFindings - stuck_.size()));
    status.mutable_findings()->Add(stuck_.begin(), stuck_.end());
    status.mutable_findings()->Add(watched_.begin(), watched_.end());
    status.set_findings_omitted(total_ - status.findings_size());
  }

 private:
  // Null if there is no room for it, so that no words are made for what is left out.
  Finding* Add(Finding::Kind kind, Finding::Severity severity, const std::string& group = "",
               std::uint64_t count = 0) {
    ++total_;
    std::vector<Finding>& list = severity == Finding::STUCK ? stuck_ : watched_;
    if (list.size() == kMostFindings) return nullptr;
    Finding& finding = list.emplace_back();
    finding.set_kind(kind);
    finding.set_severity(severity);
    finding.set_group(group);
    finding.set_count(count);
    return &finding;
  }

  static void Word(Finding* finding, absl::string_view summary, const std::string& remedy,
                   const std::string& detail = "") {
    if (finding == nullptr) return;
    const std::string& group = finding->group();
    finding->set_summary(absl::StrCat(group, group.empty() ? "" : ": ", summary));
    finding->set_remedy(remedy);
    finding->set_detail(TruncateUtf8(detail, kLongestDetail));
  }

  bool MaySee(absl::string_view topic, absl::string_view group) const {
    return rights_.Cover(v1::Grant::MONITOR, topic, group);
  }

  bool MaySee(TransactionId id) const {
    Footprint footprint;
    return rights_.CoverEverything(v1::Grant::MONITOR) ||
           (!FindFootprint(state, history, id, footprint) &&
            footprint.IsCoveredBy(rights_, v1::Grant::MONITOR));
  }

  void ExamineBroker(const v1::GetStatusResponse& status) {
    if (status.has_refusal()) {
      Word(Add(Finding::SENDS_REFUSED, Finding::STUCK), "New sends are refused",
           status.refusal().message());
    }
    if (const std::string& holder = status.storage().held_by(); !holder.empty()) {
      Word(Add(Finding::RETENTION_HELD, Finding::WATCH), "Retention is held back by " + holder,
           "Consume or settle what it is owed, before the disk fills.");
    }
    const v1::Pause& pause = status.pause();
    if (!pause.checks() && !pause.delivery()) return;
    const char* one = pause.checks() ? "All check-backs are paused" : "All deliveries are paused";
    const bool has_both = !pause.by().empty() && !pause.reason().empty();
    Word(Add(Finding::BROKER_PAUSED, Finding::STUCK),
         pause.checks() && pause.delivery() ? "The broker is paused" : one,
         "Once the reason is gone: escrowctl resume",
         absl::StrCat(pause.by(), has_both ? ": " : "", pause.reason()));
  }

  void ExamineCertificate(const v1::CertificateInfo& certificate, const std::string& node) {
    const Millis left(std::max<std::int64_t>(certificate.expires_at_ms(), 0) - now.wall_ms);
    if (left >= kCertificateNotice) return;
    Finding* finding = Add(Finding::CERTIFICATE_EXPIRING,
                           left < kCertificateUrgent ? Finding::STUCK : Finding::WATCH);
    if (finding == nullptr) return;
    finding->set_node(TruncateUtf8(node, limits::kName));
    const std::string when =
        left <= Millis(0)
            ? "has expired"
            : "expires in " + FormatDuration(std::chrono::ceil<std::chrono::hours>(left));
    Word(finding,
         absl::StrCat("The certificate of --", TruncateUtf8(certificate.use(), limits::kName),
                      node.empty() ? "" : " on node ", finding->node(), " ", when),
         "Replace the file, and send the broker SIGHUP.");
  }

  // What cannot be looked up never passes for healthy.
  void ExamineConflicts() {
    const std::string remedy = "Compare with the producers' databases: escrowctl txn conflicts";
    absl::btree_set<TransactionId> open;
    bool has_more = false;
    if (const Refusal failure = FindOpenConflicts(open, has_more)) {
      Word(Add(Finding::CONFLICTS, Finding::WATCH), "Conflicts cannot be looked up", remedy,
           failure->message());
    } else if (!open.empty()) {
      Word(Add(Finding::CONFLICTS, Finding::WATCH, "", open.size()),
           absl::StrCat(has_more ? "At least " : "", CountOf(open.size(), "transaction"),
                        " with a conflicting decision refused in the last 24 hours"),
           remedy);
    }
  }

  Refusal FindOpenConflicts(absl::btree_set<TransactionId>& open, bool& has_more) {
    const auto found =
        history.FindConflicts(std::numeric_limits<std::uint64_t>::max(), kConflictsExamined);
    if (!found.ok()) return RefuseUnreadable(found.status());
    for (const records::Record& record : *found) {
      if (now.wall_ms - record.at_ms() >= kRecentConflict.count()) return kAccepted;
      const TransactionId id = IdOf(record.op().id());
      if (open.contains(id) || !MaySee(id)) continue;
      Remedies remedies;
      ESCROW_RETURN_IF_REFUSED(FindRemedies(history, record.op(), remedies));
      if (remedies.is_open()) open.insert(id);
    }
    has_more = found->size() == kConflictsExamined;
    return kAccepted;
  }

  void ExamineBranches(Finding::Kind kind) {
    const bool contested = kind == Finding::CONTESTED;
    std::map<std::string, std::uint64_t> counts;
    for (const auto& [name, branch] : state.branches.by_name()) {
      const v1::BranchState reached = StateOf(branch);
      const bool is_heuristic = reached == v1::BRANCH_STATE_HEURISTIC_COMMIT ||
                                reached == v1::BRANCH_STATE_HEURISTIC_ROLLBACK;
      if (is_heuristic && branch.contested() == contested && MaySee("", branch.group())) {
        ++counts[branch.group()];
      }
    }
    for (const auto& [group, count] : counts) {
      const std::string outcomes = CountOf(count, "heuristic XA outcome");
      if (contested) {
        Word(Add(kind, Finding::STUCK, group, count),
             outcomes + " contested by the transaction manager",
             "Mend the data, then forget each branch; see: escrowctl xa list");
      } else {
        Word(Add(kind, Finding::WATCH, group, count), outcomes + " not forgotten yet",
             "Let the transaction manager recover; see: escrowctl xa list");
      }
    }
  }

  void Tally(const Transaction& transaction, GroupTally& group) const {
    WaitTally& tally = group.by_reason[wait_reasons.ReasonOf(transaction)];
    if (tally.count++ == 0 || transaction.serial < tally.oldest->serial) {
      tally.oldest = &transaction;
    }
    tally.has_checker = tally.has_checker && checkers.HasAnyToAsk(transaction);
    ++group.examined;
  }

  // Of the groups whose transactions have not all been examined.
  auto UnexaminedQueues(GroupTallies& groups) const {
    std::vector<std::pair<const CheckQueue*, GroupTally*>> queues;
    for (auto& [name, tally] : groups) {
      if (tally.is_complete()) continue;
      for (const auto& [guard, scope] : tally.group->by_guard) {
        const CheckQueues& own = timers.transactions.QueuesOf(scope);
        for (const CheckQueue* queue : {&own.probes, &own.unattended, &own.checks}) {
          if (!queue->empty() && queues.size() < limits::kExaminedPerPage) {
            queues.emplace_back(queue, &tally);
          }
        }
      }
    }
    return queues;
  }

  // The oldest come first. So that one group's backlog hides no other group's trouble, the rest of
  // the effort is shared among the heads of the check queues of all that have more.
  GroupTallies TallyTransactions() const {
    GroupTallies groups;
    for (const auto& [name, group] : state.transactions.groups()) {
      if (MaySee("", name)) groups[name].group = &group;
    }
    const Transactions::BySerial& all = state.transactions.by_serial();
    auto next = all.begin();
    for (std::size_t left = limits::kExaminedPerPage; left > 0 && next != all.end(); --left) {
      const Transaction& transaction = *(next++)->second;
      const auto group = groups.find(transaction.group->name);
      if (group != groups.end()) Tally(transaction, group->second);
    }

    const auto queues = UnexaminedQueues(groups);
    for (const auto& [queue, tally] : queues) {
      std::size_t left = limits::kExaminedPerPage / queues.size();
      for (auto due = queue->begin(); left > 0 && due != queue->end(); ++due, --left) {
        if (due->second >= next->first) Tally(*all.at(due->second), *tally);
      }
    }
    return groups;
  }

  void ExamineTransactions() {
    const GroupTallies groups = TallyTransactions();
    std::map<std::uint64_t, std::pair<const WaitRule*, const WaitTally*>> by_age;
    for (const auto& [name, group] : groups) {
      for (const auto& [reason, tally] : group.by_reason) {
        const auto* rule = std::ranges::find(kWaitRules, reason, &WaitRule::reason);
        const bool is_young = now.wall_ms - tally.oldest->prepared_at_ms < kOrdinaryWait.count();
        if (rule == kWaitRules.end() || (rule->is_ordinary && is_young)) continue;
        by_age[tally.oldest->serial] = {rule, &tally};
      }
    }
    for (const auto& [serial, found] : by_age) {
      const auto& [rule, tally] = found;
      AddWait(*rule, *tally, groups.at(tally->oldest->group->name).is_complete());
    }
    for (const auto& [name, tally] : groups) {
      if (tally.is_complete()) continue;
      const ProducerGroup& group = *tally.group;
      if (Finding* finding = Add(Finding::BACKLOG, Finding::WATCH, group.name, group.undecided)) {
        Word(finding, CountOf(group.undecided, "undecided transaction") + ", not all examined",
             "See why they wait: escrowctl txn count");
      }
    }
  }

  void AddWait(const WaitRule& rule, const WaitTally& tally, bool is_exact) {
    const Transaction& oldest = *tally.oldest;
    Finding* finding = Add(rule.kind, rule.severity, oldest.group->name, tally.count);
    if (finding == nullptr) return;
    finding->set_oldest_at_ms(oldest.prepared_at_ms);
    // The right to a group does not give the right to each of its transactions.
    const bool has_detail = oldest.detail && !rule.is_ordinary && MaySee(oldest.id);
    Word(finding,
         absl::StrCat(is_exact ? "" : "at least ", CountOf(tally.count, "transaction"), " ",
                      rule.predicate),
         RemedyForWait(rule.kind, oldest.group->name, tally.has_checker),
         has_detail ? wait_reasons.Explain(oldest) : "");
  }

  void ExaminePauses() {
    const auto examine = [&](const auto& settings, Finding::Kind kind, const char* summary,
                             const std::string& noun) {
      for (const auto& [group, own] : settings) {
        if (!own.paused() || !MaySee("", group)) continue;
        if (Finding* finding = Add(kind, Finding::WATCH, group)) {
          Word(finding, summary,
               "Once the reason is gone: escrowctl " + noun + " resume " + AsShellWord(group));
        }
      }
    };
    examine(state.check_settings, Finding::CHECKS_PAUSED, "its check-backs are paused", "producer");
    examine(state.group_settings, Finding::DELIVERY_PAUSED, "its delivery is paused", "group");
  }

  // `is_warm`: consumers have had the time to come back since the broker began to serve.
  void ExamineSubscription(const Subscription& subscription, bool is_warm) {
    const std::string& group = subscription.group;
    const std::string& topic = subscription.topic->name;
    if (subscription.lag() == 0 || !MaySee(topic, group)) return;
    const auto add = [&](Finding::Kind kind, std::uint64_t count) {
      Finding* finding = Add(kind, Finding::WATCH, group, count);
      if (finding != nullptr) finding->set_topic(topic);
      return finding;
    };
    const bool is_paused = state.IsDeliveryPaused(group);
    if (subscription.has_own_dead_letters()) {
      if (Finding* finding = add(Finding::DEAD_LETTERS, subscription.lag())) {
        Word(finding, CountOf(finding->count(), "dead letter"),
             "Mend the consumer, then: escrowctl dlq redrive " + AsShellWord(group));
      }
    } else if (!is_paused && !backlogs.HasConsumer(subscription) &&
               (is_warm || backlogs.HasHadConsumer(subscription))) {
      if (Finding* finding = add(Finding::NO_CONSUMER, subscription.lag())) {
        finding->set_oldest_at_ms(backlogs.OwedSince(subscription));
        Word(finding, CountOf(finding->count(), "message") + " of " + topic + " with no consumer",
             "Start a consumer of that group; see: escrowctl group show " + AsShellWord(group));
      }
    } else if (const auto& queues = timers.delivery.Of(subscription).unclaimed_queues;
               !queues.empty()) {
      if (Finding* finding = add(Finding::UNUSED_FILTER, queues.size())) {
        Word(finding,
             CountOf(queues.size(), "queue") + " of " + topic +
                 " stopped at a message that its consumer's filter may not skip",
             "Give all consumers one filter, then run 'group forget-filter'; see: escrowctl group "
             "show " +
                 AsShellWord(group));
      }
    } else if (const std::uint64_t count = CountForUnusedFilter(subscription); count > 0) {
      if (Finding* finding = add(Finding::UNUSED_FILTER, count)) {
        Word(finding,
             CountOf(count, "message") + " of " + topic +
                 " waiting for a filter that no consumer uses",
             "Start that consumer, or run 'group forget-filter'; see: escrowctl group show " +
                 AsShellWord(group));
      }
    } else if (!is_paused) {
      ExamineAge(subscription);
    }
  }

  // This finds a consumer that hangs or keeps failing, however few messages it gets.
  void ExamineAge(const Subscription& subscription) {
    const std::int64_t since_ms = backlogs.OwedSince(subscription, ages_left_);
    if (since_ms == 0 || now.wall_ms - since_ms < kOrdinaryWait.count()) return;
    const std::string& topic = subscription.topic->name;
    Finding* finding =
        Add(Finding::OLD_MESSAGE, Finding::WATCH, subscription.group, subscription.lag());
    if (finding == nullptr) return;
    finding->set_topic(topic);
    finding->set_oldest_at_ms(since_ms);
    const std::uint64_t oldest = subscription.NextOwed(0);
    Word(finding, CountOf(finding->count(), "message") + " of " + topic + " unacknowledged",
         "Its consumers hang, fail, pass the oldest over or are too few. " +
             (subscription.redriven().empty()
                  ? absl::StrCat("Trace the id from: escrowctl topic read ", AsShellWord(topic),
                                 " --offset ", oldest, " --limit 1")
                  : "See: escrowctl group show " + AsShellWord(subscription.group)));
  }

  std::uint64_t CountForUnusedFilter(const Subscription& subscription) const {
    const auto is_unused = [](const v1::FilterInfo& filter) {
      return Millis(filter.unused_ms()) >= kLongUnusedFilter;
    };
    if (std::ranges::none_of(subscription.filters, is_unused) ||
        state.SettingsOf(subscription.group).keep_unmatched()) {
      return 0;
    }
    return subscription.Count(Lease::Phase::kUnclaimed) + subscription.passed.size();
  }

  const Rights& rights_;
  std::vector<Finding> stuck_;
  std::vector<Finding> watched_;
  std::uint64_t total_ = 0;
  std::size_t ages_left_ = kAgesLookedUp;
};

}  // namespace

void AddFindings(const FindingSources& sources, const Rights& rights,
                 const v1::GetStatusRequest& request, v1::GetStatusResponse& status) {
  FindingRules(sources, rights).Run(request, status);
}

}  // namespace escrow::core
