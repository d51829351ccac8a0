#include "broker/runtime/read/loading.h"

#include <glog/logging.h>

#include <map>
#include <utility>

#include "absl/strings/escaping.h"
#include "common/status_macros.h"
#include "storage/log/lost_body.h"

namespace escrow::runtime {
namespace {

using google::protobuf::RepeatedPtrField;
using Content = absl::StatusOr<absl::string_view>;

absl::Status ParseInto(const Content& content, google::protobuf::MessageLite& message) {
  absl::Status status = content.status();
  if (status.ok() && !message.ParseFromArray(content->data(), static_cast<int>(content->size()))) {
    status = absl::DataLossError(storage::CauseOfLoss(*content).value_or(
        "an item of the log is not what the index says it is"));
  }
  LOG_IF(ERROR, !status.ok() && !absl::IsNotFound(status) && !storage::IsBeingMended(status))
      << status.message();
  return status;
}

enum class IfPeerIsAbsent : std::uint8_t { kFail, kLeaveOut };

// Keeps the entries that `load` can fill, and reports the others to `on_failure`. If it fails, it
// has done neither.
template <typename Entry>
absl::Status LoadEach(const storage::PinnedItems& items, RepeatedPtrField<Entry>& entries,
                      auto load, auto on_failure, IfPeerIsAbsent absent = IfPeerIsAbsent::kFail) {
  std::map<int, absl::Status> failures;
  items.Read([&](std::size_t rank, const Content& content) {
    const int at = static_cast<int>(rank);
    if (absl::Status status = load(entries[at], content); !status.ok())
      failures.emplace(at, std::move(status));
  });
  if (failures.empty()) return absl::OkStatus();
  for (const auto& [at, cause] : failures) {
    if (absent == IfPeerIsAbsent::kFail ? storage::IsMendable(cause)
                                        : storage::IsBeingMended(cause))
      return cause;
  }
  int kept = 0;
  for (int at = 0; at < entries.size(); ++at) {
    const auto failure = failures.find(at);
    if (failure == failures.end()) {
      entries.SwapElements(kept++, at);
    } else if (!storage::IsMendable(failure->second)) {
      on_failure(entries[at], at, failure->second);
    }
  }
  entries.DeleteSubrange(kept, entries.size() - kept);
  return absl::OkStatus();
}

void ListDamage(RepeatedPtrField<v1::DamagedMessage>& damaged, std::uint64_t offset,
                const absl::Status& cause, const std::string& receipt = "") {
  // Retention may have taken what nobody was owed.
  if (absl::IsNotFound(cause) && receipt.empty()) return;
  v1::DamagedMessage& listed = *damaged.Add();
  listed.set_offset(offset);
  listed.set_detail(absl::CHexEscape(cause.message()));
  listed.set_receipt(receipt);
}

absl::Status LoadDeliveries(const storage::PinnedItems& items, auto& response,
                            IfPeerIsAbsent absent) {
  return LoadEach(
      items, *response.mutable_deliveries(),
      [](v1::Delivery& delivery, const Content& content) {
        return ParseInto(content, *delivery.mutable_stored());
      },
      [&](const v1::Delivery& delivery, int rank, const absl::Status& cause) {
        // It has expired and left the log while it waited to be mended.
        if (absl::IsNotFound(cause) && items.Holds(rank)) return;
        ListDamage(*response.mutable_damaged(), delivery.offset(), cause, delivery.receipt());
      },
      absent);
}

void KeepMatches(const core::Filter& filter, RepeatedPtrField<v1::Delivery>& deliveries) {
  int kept = 0;
  for (int at = 0; at < deliveries.size(); ++at) {
    if (filter.Matches(deliveries[at].stored())) deliveries.SwapElements(kept++, at);
  }
  deliveries.DeleteSubrange(kept, deliveries.size() - kept);
}

absl::Status LoadHiddenEntries(const storage::PinnedItems& items,
                               v1::ReadHiddenTopicResponse& response) {
  using Entry = v1::ReadHiddenTopicResponse::Entry;
  return LoadEach(
      items, *response.mutable_entries(),
      [](Entry& entry, const Content& content) {
        if (!entry.has_op()) return ParseInto(content, *entry.mutable_half());
        v1::records::Record record;
        absl::Status status = ParseInto(content, record);
        *entry.mutable_op() = core::EventOf(record);
        return status;
      },
      [&](const Entry& entry, int /*rank*/, const absl::Status& cause) {
        ListDamage(*response.mutable_damaged(), entry.offset(), cause);
      });
}

absl::Status LoadStored(const storage::PinnedItems& items, std::size_t count,
                        RepeatedPtrField<v1::StoredMessage>& messages, auto on_failure) {
  while (std::cmp_less(messages.size(), count)) messages.Add();
  return LoadEach(
      items, messages,
      [](v1::StoredMessage& message, const Content& content) {
        return ParseInto(content, message);
      },
      [&](const v1::StoredMessage& /*message*/, int part, const absl::Status& cause) {
        on_failure(part, cause);
      });
}

}  // namespace

absl::Status LoadMessages(const storage::PinnedItems& items, core::Effect& effect) {
  const std::size_t count = effect.to_load.size();
  if (auto* check = std::get_if<v1::Check>(&effect.message)) {
    absl::Status failure;
    const auto note = [&](int /*part*/, const absl::Status& cause) { failure.Update(cause); };
    ESCROW_RETURN_IF_ERROR(LoadStored(items, count, *check->mutable_messages(), note));
    return failure;
  }
  auto& reply = std::get<v1::Reply>(effect.message);
  if (reply.has_pull())
    return LoadDeliveries(items, *reply.mutable_pull(), IfPeerIsAbsent::kLeaveOut);
  if (reply.has_pull_queue())
    return LoadDeliveries(items, *reply.mutable_pull_queue(), IfPeerIsAbsent::kFail);
  if (reply.has_read()) {
    ESCROW_RETURN_IF_ERROR(LoadDeliveries(items, *reply.mutable_read(), IfPeerIsAbsent::kFail));
    if (effect.filter) KeepMatches(*effect.filter, *reply.mutable_read()->mutable_deliveries());
    return absl::OkStatus();
  }
  if (reply.has_read_hidden_topic())
    return LoadHiddenEntries(items, *reply.mutable_read_hidden_topic());
  CHECK(reply.has_get_transaction());
  v1::GetTransactionResponse& response = *reply.mutable_get_transaction();
  return LoadStored(items, count, *response.mutable_messages(),
                    [&](int part, const absl::Status& cause) {
                      ListDamage(*response.mutable_damaged(), response.first_part() + part, cause);
                    });
}

}  // namespace escrow::runtime
