#include "tools/escrowctl/commands/transactions/waiting_counts.h"

#include <algorithm>
#include <map>

#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {

absl::StatusOr<std::vector<WaitingCount>> CountWaiting(Client& client) {
  std::map<std::pair<std::string, v1::WaitReason>, WaitingCount> sums;
  v1::CountTransactionsRequest request;
  do {
    ESCROW_ASSIGN_OR_RETURN(const auto page, client.Call(&Admin::CountTransactions, request));
    for (const auto& count : page.counts()) {
      WaitingCount& sum = sums[{count.group(), count.reason()}];
      sum = {count.group(), count.reason(), sum.transactions + count.transactions(),
             std::max(sum.oldest_age_ms, page.listed_at_ms() - count.oldest_prepared_at_ms()),
             count.has_checker()};
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());

  std::vector<WaitingCount> counts;
  counts.reserve(sums.size());
  for (auto& [key, sum] : sums) counts.push_back(std::move(sum));
  return counts;
}

Json ToJson(const WaitingCount& count) {
  return {{"group", count.group},
          {"wait_reason", ToJson(count.reason)},
          {"transactions", count.transactions},
          {"oldest_age_ms", count.oldest_age_ms},
          {"has_checker", count.has_checker}};
}

Columns WaitingColumns() {
  return {{"PRODUCER GROUP", "group"},
          {"WAIT REASON", "wait_reason"},
          {"UNDECIDED", "transactions"},
          {"OLDEST", "oldest_age_ms", AsAge},
          {"CHECKER", "has_checker"}};
}

}  // namespace escrow::ctl
