#include "broker/cluster/scrub/audit.h"

#include <algorithm>

#include "storage/mend/mend.h"

namespace escrow::cluster {
namespace {

constexpr std::uint64_t kBytesPerAuditRequest = kMiB;
constexpr core::Millis kWaitForAnswer = std::chrono::seconds(30);
constexpr core::Millis kWaitForMending = std::chrono::seconds(1);

}  // namespace

void Audit::Step() {
  if (has_passed() || context_.awake < next_request_) return;
  is_asking_ = true;
  next_request_ = context_.awake + kWaitForAnswer;
  peers::PeerMessage message;
  message.mutable_fetch()->set_id(request_id());
  message.mutable_fetch()->set_position(ToInteger(cursor_));
  message.mutable_fetch()->set_bytes(kBytesPerAuditRequest);
  context_.links.Send(leader_, std::move(message));
}

void Audit::OnFetched(peers::Fetched& fetched) {
  if (fetched.id() != request_id()) return;
  is_asking_ = false;
  const LogPosition whole_until =
      storage::WholeUntil({cursor_, fetched.salt(), std::move(*fetched.mutable_bytes())});
  const LogPosition next = std::max(whole_until, LogPosition{fetched.start()});
  next_request_ = context_.awake + (next > cursor_ ? core::Millis(0) : kWaitForMending);
  cursor_ = next;
}

}  // namespace escrow::cluster
