// What one thread has opened at one rmid: a session, a recovery scan and the latest delivery.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "consumer-sdk/src/xa/arguments.h"
#include "escrow/xa_session.h"

namespace escrow::sdk {

// For the failure of anything but an XA call.
XaResult XaResultOf(const absl::Status& status);

class ResourceManager {
 public:
  explicit ResourceManager(XaSession session) : session_(std::move(session)) {}

  XaSession& session() { return session_; }

  // As xa_recover, but that the number of Xids goes to `filled`.
  XaResult Scan(std::span<XID> xids, long flags, int& filled);

  XaResult Send(const escrow_xa_message* message);
  XaResult Receive(const char* topic, long wait_ms, const escrow_xa_message*& message);

 private:
  XaSession session_;
  // What an open scan has yet to give. It is the list as of the scan's start, so that settling
  // branches in between makes it skip none.
  std::optional<std::deque<Xid>> scan_;
  std::optional<CDelivery> received_;
};

}  // namespace escrow::sdk
