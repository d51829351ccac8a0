#include "tools/escrowctl/relay/row_mover.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "tools/escrowctl/events/message_limits.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/output.h"
#include "tools/escrowctl/text.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kMostBadRows = 1000;

bool BlamesAMessage(const absl::Status& status) {
  const v1::Error::Code code = RefusalCode(status);
  return code == v1::Error::INVALID_ARGUMENT || code == v1::Error::TOO_LARGE ||
         code == v1::Error::TOPIC_NOT_FOUND;
}

// Takes out the row at `first`, and the later ones with its key.
void DropWithFollowers(std::size_t first, std::vector<const OutboxRow*>& rows,
                       std::vector<v1::Message>& messages) {
  const std::string key = rows[first]->key.value_or("");
  for (std::size_t at = rows.size(); at-- > first;) {
    if (at != first && (key.empty() || rows[at]->key != key)) continue;
    rows.erase(rows.begin() + static_cast<std::ptrdiff_t>(at));
    messages.erase(messages.begin() + static_cast<std::ptrdiff_t>(at));
  }
}

// Keeps a lost database from passing for an unreachable broker.
absl::Status FromDatabase(const absl::Status& status) {
  return absl::IsDataLoss(status) ? status : AsRefusal(status);
}

}  // namespace

absl::StatusOr<std::size_t> RowMover::MoveBatch(Outbox& outbox) {
  std::vector<std::string> bad_ids;
  bad_ids.reserve(bad_rows_.size());
  for (const auto& [id, cause] : bad_rows_) bad_ids.push_back(id);
  const auto rows = outbox.Read(batch_size_, bad_ids, {held_keys_.begin(), held_keys_.end()});
  if (!rows.ok()) return FromDatabase(rows.status());
  const std::string unfinished = std::exchange(unfinished_, "");
  for (const OutboxRow& row : *rows) {
    if (row.id == unfinished || bad_rows_.contains(row.id) || IsHeldBack(row)) {
      return absl::DataLossError(
          absl::StrCat("row ", NameOf(row.id),
                       " cannot be found by its id or key, or not changed. Check the types of "
                       "those columns, and the table's triggers and row security."));
    }
    WarnOfRandomOrder(row, outbox.layout());
  }

  ESCROW_ASSIGN_OR_RETURN(const std::vector<std::string> sent, SendRows(*rows, outbox.layout()));
  if (sent.empty()) return rows->size();
  const auto finished = outbox.Finish(sent);
  if (!finished.ok()) return FromDatabase(finished.status());
  // Another relay may have been faster. Then they are gone from the next batch.
  if (*finished == 0) unfinished_ = sent.front();
  return rows->size();
}

void RowMover::RetryBadRows() {
  earlier_bad_rows_ = std::exchange(bad_rows_, {});
  held_keys_.clear();
}

// Gives the ids of those that the broker has.
absl::StatusOr<std::vector<std::string>> RowMover::SendRows(const std::vector<OutboxRow>& rows,
                                                            const OutboxLayout& layout) {
  std::vector<const OutboxRow*> good;
  std::vector<v1::Message> messages;
  for (const OutboxRow& row : rows) {
    if (IsHeldBack(row)) continue;
    absl::StatusOr<v1::Message> message = EventOfRow(row, layout, defaults_);
    if (!message.ok()) {
      ESCROW_RETURN_IF_ERROR(SetAside(row, message.status()));
      continue;
    }
    good.push_back(&row);
    messages.push_back(*std::move(message));
  }

  std::vector<std::string> sent;
  for (std::size_t next = 0, most = messages.size(); next < messages.size();) {
    const auto rest = std::span(messages).subspan(next);
    const auto batch = rest.first(std::min(most, CountForOneSend(rest)));
    absl::Status status = Send(batch);
    if (status.ok()) {
      for (const std::size_t end = next + batch.size(); next < end; ++next)
        sent.push_back(good[next]->id);
      most = 2 * batch.size();
    } else if (!BlamesAMessage(status)) {
      return status;
    } else if (!layout.needs_topic) {
      // The rows are within the limits, so the fault is in the one topic.
      return RefusalCode(status) == v1::Error::INVALID_ARGUMENT
                 ? BadUsage("--topic: ", status.message())
                 : status;
    } else if (batch.size() > 1) {
      // The broker does not say which one.
      most = batch.size() / 2;
    } else {
      ESCROW_RETURN_IF_ERROR(SetAside(*good[next], status));
      DropWithFollowers(next, good, messages);
    }
  }
  return sent;
}

absl::Status RowMover::Send(std::span<const v1::Message> messages) {
  v1::SendRequest request;
  request.mutable_messages()->Add(messages.begin(), messages.end());
  ESCROW_ASSIGN_OR_RETURN(const auto reply, client_.Call(&Broker::Send, request));
  for (int i = 0; i < request.messages_size(); ++i) {
    const bool duplicate = reply.placements().at(i).duplicate();
    ++(duplicate ? duplicates_ : sent_);
    if (duplicate) Remark("Row " + messages[i].event().id() + " had been sent before.");
  }
  return absl::OkStatus();
}

absl::Status RowMover::SetAside(const OutboxRow& row, const absl::Status& cause) {
  if (bad_rows_.size() == kMostBadRows) {
    return absl::DataLossError(
        absl::StrCat("more than ", kMostBadRows,
                     " rows cannot be sent. Mend them, or check the columns' flags."));
  }
  const std::string& text = bad_rows_[row.id] = std::string(cause.message());
  const bool has_key = row.key && !row.key->empty();
  if (has_key) held_keys_.insert(*row.key);
  const auto earlier = earlier_bad_rows_.find(row.id);
  if (earlier != earlier_bad_rows_.end() && earlier->second == text) return absl::OkStatus();
  Remark(absl::StrCat(
      "Row ", Shortened(NameOf(row.id), 100), " cannot be sent: ", text,
      ". It stays until it is mended or deleted",
      has_key ? ", and so do later rows with the key " + Shortened(NameOf(*row.key), 100) : "",
      "."));
  return absl::OkStatus();
}

void RowMover::WarnOfRandomOrder(const OutboxRow& row, const OutboxLayout& layout) {
  if (!row.key || !layout.order.empty() || std::ranges::all_of(row.id, absl::ascii_isdigit) ||
      std::exchange(warned_of_order_, true)) {
    return;
  }
  Remark(
      "Rows go in the order of their ids. If those are random, rows with one key can overtake "
      "each other; --order-column prevents that.");
}

}  // namespace escrow::ctl
