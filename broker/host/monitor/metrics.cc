#include "broker/host/monitor/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "broker/core/base/config.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;
using Count = v1::CountTransactionsResponse::Count;

// Of a metric that is labelled with users' names, only the largest series are given.
constexpr std::size_t kMaxSeries = 1000;

class Page {
 public:
  // The samples that follow belong to it.
  Page& Family(MetricType type, const std::string& name, const std::string& help) {
    families_.push_back({.name = "escrow_" + name, .help = help, .type = type});
    return *this;
  }
  Page& Gauge(const std::string& name, const std::string& help) {
    return Family(MetricType::Gauge, name, help);
  }
  Page& Counter(const std::string& name, const std::string& help) {
    return Family(MetricType::Counter, name + "_total", help);
  }

  Page& Sample(auto value, Labels labels = {}) {
    prometheus::ClientMetric& sample = families_.back().metric.emplace_back();
    sample.gauge.value = sample.counter.value = static_cast<double>(value);
    sample.label = std::move(labels);
    return *this;
  }
  void Samples(const prometheus::Histogram& histogram, Labels labels = {}) {
    families_.back().metric.emplace_back(histogram.Collect()).label = std::move(labels);
  }
  void Largest(std::vector<std::pair<std::uint64_t, Labels>> series) {
    std::ranges::stable_sort(series, std::greater(), [](const auto& each) { return each.first; });
    series.resize(std::min(series.size(), kMaxSeries));
    for (auto& [value, labels] : series) Sample(value, std::move(labels));
  }

  std::string Render() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

std::string Word(const std::string& enum_name, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(enum_name, prefix));
}

double AgeInSeconds(std::int64_t at_ms, std::int64_t now_ms) {
  return at_ms == 0 ? 0 : static_cast<double>(std::max<std::int64_t>(now_ms - at_ms, 0)) / 1000;
}

void AddCounters(const v1::Counters& counters, Page& page) {
  page.Counter("transactions_begun", "Transactions that have begun").Sample(counters.begun());
  page.Counter("transactions_decided", "Transactions decided, by outcome and by whom");
  for (const v1::Counters::Decisions& by : counters.decisions()) {
    const std::string decider = Word(v1::Decider_Name(by.decider()), "DECIDER_");
    page.Sample(by.committed(), {{"decider", decider}, {"outcome", "commit"}});
    page.Sample(by.rolled_back(), {{"decider", decider}, {"outcome", "rollback"}});
  }
  page.Counter("checks", "Check-backs made").Sample(counters.checks());
  page.Counter("checks_unknown", "Check-backs that ended without a decision")
      .Sample(counters.unknowns());
  page.Counter("conflicts", "Decisions refused because the opposite had been made")
      .Sample(counters.conflicts());
  page.Counter("messages_sent", "Messages sent outside transactions").Sample(counters.sent());
  page.Counter("messages_delivered", "Deliveries to consumer groups").Sample(counters.delivered());
  page.Counter("messages_acked", "Messages acknowledged").Sample(counters.acked());
  page.Counter("messages_dead_lettered", "Messages given up on").Sample(counters.dead_lettered());
  page.Counter("messages_expired", "Messages whose time to live ended, once for each group")
      .Sample(counters.ttl_expired());
}

absl::Status AddStatus(Monitor& monitor, Page& page) {
  v1::Command command;
  command.mutable_get_status();
  ESCROW_ASSIGN_OR_RETURN(const v1::Reply reply, monitor.Ask(command));
  const v1::GetStatusResponse& status = reply.get_status();
  AddCounters(status.counters(), page);
  page.Gauge("oldest_undecided_age_seconds", "The age of the oldest undecided transaction")
      .Sample(AgeInSeconds(status.oldest_undecided_at_ms(), status.now_ms()));
  page.Gauge("topics", "Topics").Sample(status.topics());
  page.Gauge("refusing_sends", "1 while new sends are refused").Sample(status.has_refusal());
  page.Gauge("paused", "1 while this is paused for the whole broker")
      .Sample(status.pause().checks(), {{"what", "checks"}})
      .Sample(status.pause().delivery(), {{"what", "delivery"}});
  const v1::GetStatusResponse::Storage& storage = status.storage();
  page.Gauge("log_bytes", "The size of the log").Sample(storage.log_bytes());
  page.Gauge("log_limit_bytes", "The retention size, or 0").Sample(storage.retention_bytes());
  page.Gauge("disk_free_bytes", "Free space on the log's disk").Sample(storage.free_bytes());
  page.Gauge("disk_reserve_bytes", "With less free, sends are refused")
      .Sample(storage.reserve_bytes());
  page.Gauge("retention_held_back", "1 while what is owed keeps the log from shrinking")
      .Sample(!storage.held_by().empty());
  return absl::OkStatus();
}

absl::Status AddUndecided(Monitor& monitor, Page& page) {
  std::map<std::pair<std::string, v1::WaitReason>, std::uint64_t> counts;
  std::uint64_t pending = 0;
  std::uint64_t parked = 0;
  std::uint64_t unattended = 0;
  v1::Command command;
  std::string& token = *command.mutable_count_transactions()->mutable_page_token();
  do {
    ESCROW_ASSIGN_OR_RETURN(const v1::Reply reply, monitor.Ask(command));
    for (const Count& count : reply.count_transactions().counts()) {
      counts[{count.group(), count.reason()}] += count.transactions();
      const bool is_parked =
          count.reason() == v1::WAIT_REASON_PARKED || count.reason() == v1::WAIT_REASON_DAMAGED;
      (is_parked ? parked : pending) += count.transactions();
      if (count.reason() == v1::WAIT_REASON_NO_CHECKER || (is_parked && !count.has_checker())) {
        unattended += count.transactions();
      }
    }
    token = reply.count_transactions().next_page_token();
  } while (!token.empty());

  page.Gauge("transactions_pending", "Undecided transactions that are not parked").Sample(pending);
  page.Gauge("transactions_parked", "Undecided transactions whose checks are used up")
      .Sample(parked);
  page.Gauge("transactions_without_checker",
             "Undecided transactions past their first check's time, with nobody to ask")
      .Sample(unattended);
  std::vector<std::pair<std::uint64_t, Labels>> series;
  series.reserve(counts.size());
  for (const auto& [key, count] : counts) {
    series.push_back({count,
                      {{"group", key.first},
                       {"reason", Word(v1::WaitReason_Name(key.second), "WAIT_REASON_")}}});
  }
  page.Gauge("transactions_waiting", "Undecided transactions, by producer group and why they wait")
      .Largest(std::move(series));
  return absl::OkStatus();
}

absl::Status AddBranches(Monitor& monitor, Page& page) {
  std::map<int, std::uint64_t> counts;
  double oldest_prepared = 0;
  v1::Command command;
  command.mutable_list_branches()->set_page_size(core::limits::kPageSize);
  std::string& token = *command.mutable_list_branches()->mutable_page_token();
  do {
    ESCROW_ASSIGN_OR_RETURN(const v1::Reply reply, monitor.Ask(command));
    for (const v1::BranchInfo& branch : reply.list_branches().branches()) {
      ++counts[branch.state()];
      if (branch.state() != v1::BRANCH_STATE_PREPARED) continue;
      oldest_prepared =
          std::max(oldest_prepared,
                   AgeInSeconds(branch.prepared_at_ms(), reply.list_branches().listed_at_ms()));
    }
    token = reply.list_branches().next_page_token();
  } while (!token.empty());

  page.Gauge("xa_branches", "XA branches, by state");
  for (int state = v1::BRANCH_STATE_ACTIVE; state <= v1::BranchState_MAX; ++state) {
    page.Sample(counts[state], {{"state", Word(v1::BranchState_Name(state), "BRANCH_STATE_")}});
  }
  page.Gauge("xa_oldest_prepared_age_seconds",
             "How long the oldest prepared branch has waited for its manager")
      .Sample(oldest_prepared);
  return absl::OkStatus();
}

absl::Status AddLag(Monitor& monitor, Page& page) {
  std::vector<std::pair<std::uint64_t, Labels>> lags;
  std::vector<std::pair<std::uint64_t, Labels>> dead_letters;
  std::vector<std::pair<std::uint64_t, Labels>> ages;
  std::set<std::string> paused;
  std::vector<std::pair<std::uint64_t, Labels>> expired;
  v1::Command command;
  command.mutable_list_groups()->set_page_size(core::limits::kPageSize);
  std::string& token = *command.mutable_list_groups()->mutable_page_token();
  do {
    ESCROW_ASSIGN_OR_RETURN(const v1::Reply reply, monitor.Ask(command));
    for (const v1::GroupInfo& group : reply.list_groups().groups()) {
      // Their random names would each leave a series behind.
      if (core::IsTemporaryName(group.group())) continue;
      if (group.ttl_expired() > 0) {
        expired.push_back(
            {group.ttl_expired(), {{"group", group.group()}, {"topic", group.topic()}}});
      }
      if (group.topic() == absl::StrCat(core::kDeadLetterPrefix, group.group())) {
        dead_letters.push_back({group.lag(), {{"group", group.group()}}});
      } else {
        lags.push_back({group.lag(), {{"group", group.group()}, {"topic", group.topic()}}});
        const double age =
            AgeInSeconds(group.oldest_unacked_at_ms(), reply.list_groups().listed_at_ms());
        ages.emplace_back(static_cast<std::uint64_t>(age), lags.back().second);
        if (group.settings().paused() && paused.size() < kMaxSeries) paused.insert(group.group());
      }
    }
    token = reply.list_groups().next_page_token();
  } while (!token.empty());
  page.Gauge("consumer_lag", "Messages that a group has not acknowledged").Largest(std::move(lags));
  page.Gauge("consumer_oldest_unacked_age_seconds",
             "For how long a group has been owed its oldest unacknowledged message")
      .Largest(std::move(ages));
  page.Gauge("consumer_paused", "1 for each group whose delivery is paused");
  for (const std::string& group : paused) page.Sample(1, {{"group", group}});
  page.Gauge("dead_letters", "Dead letters that a group has").Largest(std::move(dead_letters));
  page.Counter("consumer_expired", "Messages whose time to live ended while a group was owed them")
      .Largest(std::move(expired));
  return absl::OkStatus();
}

void AddLatencies(Monitor& monitor, Page& page) {
  page.Family(MetricType::Histogram, "sync_duration_seconds",
              "Writing and syncing one batch of the log")
      .Samples(monitor.syncs());
  page.Family(MetricType::Histogram, "request_duration_seconds",
              "From taking a request to its reply, long polls aside");
  for (const auto& [kind, histogram] : monitor.requests()) {
    if (histogram.Collect().histogram.sample_count == 0) continue;
    const std::string name(v1::Command::descriptor()->FindFieldByNumber(kind)->name());
    page.Samples(histogram, {{"request", name}});
  }
}

// Adds all or nothing.
bool AddBrokerWide(Monitor& monitor, Page& page) {
  const bool is_whole =
      std::ranges::all_of(std::array{AddStatus, AddUndecided, AddBranches, AddLag},
                          [&](auto add) { return add(monitor, page).ok(); });
  if (!is_whole) page = {};
  return is_whole;
}

void AddReplication(const v1::GetClusterResponse& cluster, Page& page) {
  const bool leads = cluster.leader() == cluster.node();
  page.Gauge("cluster_is_leader", "1 on the node that leads").Sample(leads);
  page.Gauge("cluster_has_leader", "1 while this node leads or follows")
      .Sample(!cluster.leader().empty());
  page.Gauge("cluster_epoch", "Rises with each election").Sample(cluster.epoch());
  page.Gauge("cluster_etcd_reachable", "1 while this node's calls to etcd succeed")
      .Sample(cluster.etcd_error().empty());
  for (const v1::NodeInfo& node : cluster.nodes()) {
    if (node.name() != cluster.node()) continue;
    page.Gauge("cluster_damaged_segments", "Segments with damage that this node has yet to mend")
        .Sample(node.damaged_segments());
    page.Counter("cluster_mended_segments", "Segments that this node has mended")
        .Sample(node.mended_segments());
  }
  if (!leads) return;
  page.Gauge("cluster_nodes", "Nodes on the roster").Sample(cluster.nodes_size());
  page.Gauge("cluster_in_sync", "Nodes that have all that was confirmed")
      .Sample(std::ranges::count_if(cluster.nodes(), &v1::NodeInfo::in_sync));
  page.Gauge("cluster_min_in_sync", "With fewer, calls are refused").Sample(cluster.min_in_sync());
  page.Gauge("replica_connected", "1 while the leader has a link to this node");
  for (const v1::NodeInfo& node : cluster.nodes())
    page.Sample(node.connected(), {{"replica", node.name()}});
  page.Gauge("replica_in_sync", "1 while this node is in sync");
  for (const v1::NodeInfo& node : cluster.nodes())
    page.Sample(node.in_sync(), {{"replica", node.name()}});
  page.Gauge("replica_lag_bytes", "How much of the leader's log a connected node lacks");
  for (const v1::NodeInfo& node : cluster.nodes()) {
    if (node.connected()) page.Sample(node.lag_bytes(), {{"replica", node.name()}});
  }
}

// Only the leader speaks for the whole broker, so that a sum over the nodes is right.
bool AddNode(Monitor& monitor, Page& page) {
  const absl::StatusOr<v1::GetClusterResponse> cluster = monitor.AskCluster();
  if (!cluster.ok()) return false;
  const bool ready = cluster->outage().empty() &&
                     (cluster->leader() != cluster->node() || AddBrokerWide(monitor, page));
  AddReplication(*cluster, page);
  return ready;
}

}  // namespace

std::string RenderMetrics(Monitor& monitor, const std::vector<v1::CertificateInfo>& certificates) {
  Page page;
  const bool ready = monitor.is_of_node() ? AddNode(monitor, page) : AddBrokerWide(monitor, page);
  page.Gauge("ready", "1 while the broker serves").Sample(ready);
  page.Gauge("build_info", "The broker's version").Sample(1, {{"version", ESCROW_VERSION}});
  page.Gauge("certificate_expiry_timestamp_seconds", "When a configured certificate ends");
  for (const v1::CertificateInfo& certificate : certificates) {
    page.Sample(certificate.expires_at_ms() / 1000, {{"use", certificate.use()}});
  }
  AddLatencies(monitor, page);
  return page.Render();
}

}  // namespace escrow::host
