#include "tools/escrowctl/render/txn_views.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

std::string AsHeldReason(const Json& held) {
  const Json& due = held.at("deliver_at_ms");
  if (!due.is_null()) return "its time, " + AsTime(due);
  const Json& behind = held.at("behind");
  return behind.is_null() ? "its turn" : AsText(behind) + ", which is first with its ordering key";
}

std::string AsRollbackIfSo(const Json& on_rollback) {
  return on_rollback == true ? "a rollback" : "";
}

// The broker calls the first event of every transaction "prepared", which these were not by then.
bool BeganUnprepared(const Json& transaction) {
  const auto is_of_a_branch = [](const Json& event) {
    return event.at("kind") == "voted" || event.at("kind") == "forgotten" ||
           event.at("decider") == "manager";
  };
  return !transaction.at("branch").is_null() || transaction.at("wait_reason") == "open" ||
         std::ranges::any_of(transaction.value("history", Json::array()), is_of_a_branch);
}

}  // namespace

std::string AsDecision(const Json& decision) {
  const std::string by = AsText(decision.at("by"));
  const std::string reason = AsText(decision.at("reason"));
  return absl::StrCat(AsTime(decision.at("decided_at_ms")), " by ", AsText(decision.at("decider")),
                      by.empty() ? "" : " " + by, reason.empty() ? "" : ": " + reason);
}

Report TransactionSummary(const Json& transaction) {
  const char* first_event = BeganUnprepared(transaction) ? "Began" : "Prepared";
  return Report().Fields(transaction, {{"Transaction", "id"},
                                       {"XA branch", "branch"},
                                       {"State", "state"},
                                       {"Why", "why"},
                                       {"Producer group", "group"},
                                       {"Topics", "topics"},
                                       {"Messages", "message_count"},
                                       {"Acks", "ack_count", AsCountIfAny},
                                       {first_event, "prepared_at_ms", AsTime},
                                       {"Checks", "checks"},
                                       {"Next check", "next_check_at_ms", AsTime},
                                       {"Holds back", "holds_back", AsCountIfAny},
                                       {"Decided", "decision", AsDecision},
                                       {"Released to", "placements", AsPlacements}});
}

void DescribeHistory(const Json& transaction, Report& report) {
  Json history = transaction.at("history");
  if (!history.empty() && history[0].at("kind") == "prepared" && BeganUnprepared(transaction)) {
    history[0]["kind"] = "began";
  }
  report.Line().Table(history, {{"TIME", "at_ms", AsTime},
                                {"EVENT", "kind"},
                                {"DECIDER", "decider"},
                                {"BY", "by"},
                                {"DETAIL", "detail"}});
}

void DescribeContent(const Json& transaction, Report& report) {
  if (!transaction.at("held").empty()) {
    report.Line().Table(transaction.at("held"),
                        {{"HELD", "id"}, {"TOPIC", "topic"}, {"WAITS FOR", "", AsHeldReason}});
  }
  for (const Json& message : transaction.at("messages")) {
    report.Line().Fields(message, {{"Message", "id"},
                                   {"Topic", "topic"},
                                   {"Tag", "tag"},
                                   {"Keys", "keys"},
                                   {"Ordering key", "ordering_key"},
                                   {"Released by", "on_rollback", AsRollbackIfSo},
                                   {"Deliver at", "deliver_at_ms", AsTime},
                                   {"Expires at", "expires_at_ms", AsTime},
                                   {"Event", "event"},
                                   {"Origin", "origin"},
                                   {"Properties", "properties"},
                                   {"Size", "size", AsSize},
                                   {"Body", "", AsBodyPreview}});
  }
  for (const Json& damaged : transaction.at("damaged")) {
    report.Line().Fields(damaged, {{"Damaged part", "offset"}, {"Detail", "detail"}});
  }
  const std::int64_t unseen = transaction.at("message_count").get<std::int64_t>() -
                              std::ssize(transaction.at("messages")) -
                              std::ssize(transaction.at("damaged"));
  if (unseen > 0) report.Line().Line(absl::StrCat("Messages not shown: ", unseen));
  DescribeHistory(transaction, report);
}

}  // namespace escrow::ctl
