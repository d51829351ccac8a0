#include "broker/core/admin/search.h"

#include <algorithm>
#include <limits>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "broker/core/admin/conflicts.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

// Each row costs a read of the log, on the core's thread.
constexpr int kRowsPerPage = 100;

// Where a page of a search begins. It holds no id, since that row may be hidden from the caller.
struct SearchCursor {
  std::int64_t sent_at_ms = std::numeric_limits<std::int64_t>::max();
  // The rows of that millisecond that earlier pages have covered.
  std::size_t skip = 0;
};

Refusal ParseCursor(const std::string& token, SearchCursor& cursor) {
  if (token.empty()) return kAccepted;
  const std::pair<std::string, std::string> parts = absl::StrSplit(token, ' ');
  if (absl::SimpleAtoi(parts.first, &cursor.sent_at_ms) &&
      absl::SimpleAtoi(parts.second, &cursor.skip) && cursor.skip <= limits::kExaminedPerPage) {
    return kAccepted;
  }
  return RefusePageToken(token);
}

}  // namespace

Refusal FindTransactions(History& history, TransactionViews& transaction_views,
                         const v1::FindTransactionsRequest& request, Call& call) {
  if (request.key().empty()) return Refuse(v1::Error::INVALID_ARGUMENT, "give the key to look for");
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  const std::size_t limit = std::min(page_size, kRowsPerPage);
  SearchCursor from;
  ESCROW_RETURN_IF_REFUSED(ParseCursor(request.page_token(), from));
  auto found = history.FindByKey(request.key(), {from.sent_at_ms}, from.skip + limit + 1);
  if (!found.ok()) return RefuseUnreadable(found.status());
  const auto count_at = [&](std::int64_t ms) -> std::size_t {
    return std::ranges::count(*found, ms, &KeyMatch::sent_at_ms);
  };
  // Retention may have taken those rows since.
  const std::size_t skip = std::min(from.skip, count_at(from.sent_at_ms));

  v1::FindTransactionsResponse& response = *call.reply.mutable_find_transactions();
  if (found->size() > skip + limit) {
    const std::int64_t next_ms = (*found)[skip + limit].sent_at_ms;
    found->resize(skip + limit);
    response.set_next_page_token(absl::StrCat(next_ms, " ", count_at(next_ms)));
  }
  absl::btree_set<TransactionId> seen;
  for (const KeyMatch& match : std::span(*found).subspan(skip)) {
    if (!seen.insert(match.id).second) continue;
    ESCROW_RETURN_IF_REFUSED(
        transaction_views.DescribeTransaction(match.id, *response.add_transactions()));
  }
  return kAccepted;
}

Refusal ListConflicts(History& history, TransactionViews& transaction_views,
                      const v1::ListConflictsRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  const std::size_t limit = std::min(page_size, kRowsPerPage);
  std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
  ESCROW_RETURN_IF_REFUSED(ParsePageToken(request.page_token(), from));
  auto found = history.FindConflicts(from, limit + 1);
  if (!found.ok()) return RefuseUnreadable(found.status());

  v1::ListConflictsResponse& response = *call.reply.mutable_list_conflicts();
  if (found->size() > limit) {
    response.set_next_page_token(absl::StrCat(found->back().op().offset()));
    found->pop_back();
  }
  for (const records::Record& record : *found) {
    const TransactionId id = IdOf(record.op().id());
    v1::ListConflictsResponse::Conflict& conflict = *response.add_conflicts();
    *conflict.mutable_attempt() = EventOf(record);
    ESCROW_RETURN_IF_REFUSED(
        transaction_views.DescribeTransaction(id, *conflict.mutable_transaction()));
    Remedies remedies;
    ESCROW_RETURN_IF_REFUSED(FindRemedies(history, record.op(), remedies));
    if (remedies.resent) conflict.set_resent_as(IdOf(remedies.resent->sent().id()).ToString());
    if (remedies.dismissal) *conflict.mutable_dismissal() = EventOf(*remedies.dismissal);
  }
  return kAccepted;
}

}  // namespace escrow::core
