#include "consumer-sdk/src/xa/resource_manager.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace escrow::sdk {
namespace {

XaResult OutsideBranch() {
  return {XaCode::kWrongState,
          "this thread has no active branch; send and receive between xa_start and xa_end"};
}

XaCode XaCodeOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kNone:
      return XaCode::kOk;
    case ErrorKind::kConflict:
      return XaCode::kRolledBack;
    case ErrorKind::kInvalidArgument:
    case ErrorKind::kTooLarge:
    case ErrorKind::kTopicNotFound:
    case ErrorKind::kGroupNotFound:
      return XaCode::kInvalid;
    default:
      return XaCode::kUnavailable;
  }
}

}  // namespace

XaResult XaResultOf(const absl::Status& status) {
  return {XaCodeOf(KindOf(status)), std::string(status.message())};
}

XaResult ResourceManager::Scan(std::span<XID> xids, long flags, int& filled) {
  if ((flags & TMSTARTRSCAN) != 0) {
    scan_.reset();
    const absl::StatusOr<std::vector<Xid>> all = session_.Recover();
    if (!all.ok()) return {XaCode::kUnavailable, std::string(all.status().message())};
    scan_.emplace(all->begin(), all->end());
  }
  if (!scan_) return {XaCode::kInvalid, "no recovery scan is open; begin one with TMSTARTRSCAN"};
  for (filled = 0; std::cmp_less(filled, xids.size()) && !scan_->empty(); scan_->pop_front()) {
    xids[filled++] = XidToC(scan_->front());
  }
  if ((flags & TMENDRSCAN) != 0) scan_.reset();
  return {};
}

XaResult ResourceManager::Send(const escrow_xa_message* message) {
  if (!session_.active_branch()) return OutsideBranch();
  absl::StatusOr<Message> copy = MessageFromC(message);
  if (!copy.ok()) return XaResultOf(copy.status());
  return XaResultOf(session_.Send(*std::move(copy)));
}

XaResult ResourceManager::Receive(const char* topic, long wait_ms,
                                  const escrow_xa_message*& message) {
  if (!session_.active_branch()) return OutsideBranch();
  if (topic == nullptr) return {XaCode::kInvalid, "the topic is null"};
  absl::StatusOr<Pulled> pulled =
      session_.Receive(topic, {.max_messages = 1, .wait = std::chrono::milliseconds(wait_ms)});
  if (!pulled.ok()) return XaResultOf(pulled.status());
  if (!pulled->deliveries.empty()) {
    message = &received_.emplace(std::move(pulled->deliveries.front())).view();
  } else if (!pulled->damaged.empty()) {
    const DamagedMessage& damaged = pulled->damaged.front();
    return {XaCode::kUnavailable,
            absl::StrCat("the message at offset ", damaged.offset, " is damaged (", damaged.detail,
                         "); receive again for the next one")};
  }
  return {};
}

}  // namespace escrow::sdk
