#include "tools/escrowctl/commands/admin/overview.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

absl::Status FetchConsumerGroups(Client& client, Overview& overview) {
  const auto gather = [&](const v1::ListGroupsResponse& page) -> absl::StatusOr<bool> {
    for (const v1::GroupInfo& group : page.groups()) {
      if (group.topic() == "%DLQ%" + group.group()) {
        overview.dead_letters += group.lag();
      } else if (group.lag() > 0 || group.settings().paused()) {
        overview.behind.push_back(group);
      }
    }
    return true;
  };
  return client.ForEachPage(&Admin::ListGroups, {}, gather);
}

absl::Status FetchHeuristicBranches(Client& client, Overview& overview) {
  if (overview.status.branches() == 0) return absl::OkStatus();
  const auto gather = [&](const v1::ListBranchesResponse& page) -> absl::StatusOr<bool> {
    overview.heuristic.insert(overview.heuristic.end(), page.branches().begin(),
                              page.branches().end());
    return true;
  };
  for (const v1::BranchState state :
       {v1::BRANCH_STATE_HEURISTIC_COMMIT, v1::BRANCH_STATE_HEURISTIC_ROLLBACK}) {
    v1::ListBranchesRequest request;
    request.set_state(state);
    ESCROW_RETURN_IF_ERROR(client.ForEachPage(&Admin::ListBranches, request, gather));
  }
  return absl::OkStatus();
}

Json CountersJson(const v1::Counters& counters) {
  std::uint64_t committed = 0;
  std::uint64_t rolled_back = 0;
  for (const v1::Counters::Decisions& decisions : counters.decisions()) {
    committed += decisions.committed();
    rolled_back += decisions.rolled_back();
  }
  return {{"begun", counters.begun()},
          {"committed", committed},
          {"rolled_back", rolled_back},
          {"checks", counters.checks()},
          {"unknowns", counters.unknowns()},
          {"parked", counters.parked()},
          {"conflicts", counters.conflicts()},
          {"sent", counters.sent()},
          {"delivered", counters.delivered()},
          {"acked", counters.acked()},
          {"dead_lettered", counters.dead_lettered()}};
}

// The broker gives a consumer some time to come back, in which the status must not call all well.
const char* Headline(const Json& overview) {
  constexpr std::int64_t kNoticeableWaitMs = 5000;
  if (!overview.at("problems").empty()) return "Needs attention:";
  const auto waits = [](const Json& group) {
    const Json& age = group.at("oldest_age_ms");
    return group.at("activity") == "idle" ||
           (!age.is_null() && age.get<std::int64_t>() >= kNoticeableWaitMs);
  };
  const Json& behind = overview.at("behind");
  return std::any_of(behind.begin(), behind.end(), waits)
             ? "Messages are waiting for consumers; see the groups below."
             : "Nothing needs attention.";
}

void DescribeSection(const Json& rows, const Columns& columns, std::size_t most,
                     const char* where_all, Report& report) {
  if (!rows.empty()) report.Line().TableUpTo(most, rows, columns, where_all);
}

}  // namespace

absl::StatusOr<Overview> FetchOverview(Client& client) {
  Overview overview;
  v1::GetStatusRequest request;
  request.set_with_findings(true);
  ESCROW_ASSIGN_OR_RETURN(overview.status, client.Call(&Admin::GetStatus, request));
  ESCROW_ASSIGN_OR_RETURN(overview.waiting, CountWaiting(client));
  ESCROW_RETURN_IF_ERROR(FetchConsumerGroups(client, overview));
  ESCROW_RETURN_IF_ERROR(FetchHeuristicBranches(client, overview));
  std::ranges::stable_sort(overview.waiting, std::greater(), &WaitingCount::oldest_age_ms);
  std::ranges::stable_sort(overview.behind, std::greater(), &v1::GroupInfo::lag);
  return overview;
}

Json ToJson(const Overview& overview) {
  std::uint64_t parked = 0;
  std::uint64_t in_doubt = 0;
  Json waiting = Json::array();
  for (const WaitingCount& count : overview.waiting) {
    if (count.reason == v1::WAIT_REASON_PARKED || count.reason == v1::WAIT_REASON_DAMAGED) {
      parked += count.transactions;
    }
    if (count.reason == v1::WAIT_REASON_MANAGER) in_doubt += count.transactions;
    waiting.push_back(ToJson(count));
  }
  Json behind = Json::array();
  for (const v1::GroupInfo& group : overview.behind) {
    Json& row = behind.emplace_back(ToJson(group));
    row["activity"] = ActivityOf(group, overview.status.pause());
    const std::int64_t since_ms = group.oldest_unacked_at_ms();
    row["oldest_age_ms"] =
        since_ms == 0 ? Json()
                      : Json(std::max<std::int64_t>(overview.status.now_ms() - since_ms, 0));
  }

  Json json = ToJson(overview.status);
  json["now_ms"] = overview.status.now_ms();
  json["serving_since_at_ms"] = overview.status.counters().since_at_ms();
  const std::int64_t oldest_at_ms = overview.status.oldest_undecided_at_ms();
  const std::int64_t oldest_age_ms =
      std::max<std::int64_t>(overview.status.now_ms() - oldest_at_ms, 0);
  json["oldest_age_ms"] = oldest_at_ms == 0 ? Json() : Json(oldest_age_ms);
  json["parked"] = parked;
  json["branches"] = overview.status.branches();
  json["branches_in_doubt"] = in_doubt;
  json["branches_heuristic"] = overview.heuristic.size();
  json["branches_contested"] =
      std::ranges::count_if(overview.heuristic, &v1::BranchInfo::contested);
  json["largest_lag"] = overview.behind.empty() ? 0 : overview.behind.front().lag();
  json["dead_letters"] = overview.dead_letters;
  json["counters"] = CountersJson(overview.status.counters());
  json["waiting"] = std::move(waiting);
  json["behind"] = std::move(behind);
  Json& problems = json["problems"] = Json::array();
  for (const v1::Finding& finding : overview.status.findings()) {
    problems.push_back(ToJson(finding, overview.status.now_ms()));
  }
  json["problems_omitted"] = overview.status.findings_omitted();
  json["partial_view"] = overview.status.partial_view();
  return json;
}

void DescribeOverview(const Json& overview, std::size_t rows, Report& report) {
  const Json& problems = overview.at("problems");
  report.Line().Line(Headline(overview));
  for (std::size_t i = 0; i < std::min(problems.size(), rows); ++i) {
    report.Line("* " + AsText(problems[i].at("message")))
        .Line("    " + AsText(problems[i].at("remedy")));
  }
  const auto omitted = overview.at("problems_omitted").get<std::size_t>();
  report.More(problems.size() + omitted, std::min(problems.size(), rows),
              omitted > 0 ? "--json lists more of them" : "--json lists them all");
  if (overview.at("partial_view") == true) {
    report.Line("This access key may see only some topics and groups. Others are left out.");
  }
  DescribeSection(overview.at("waiting"), WaitingColumns(), rows, "see 'escrowctl txn count'",
                  report);
  DescribeSection(overview.at("behind"),
                  {{"CONSUMER GROUP", "group"},
                   {"TOPIC", "topic"},
                   {"LAG", "lag"},
                   {"OLDEST", "oldest_age_ms", AsAge},
                   {"ACTIVITY", "activity", AsActivity}},
                  rows, "see 'escrowctl group list'", report);
}

}  // namespace escrow::ctl
