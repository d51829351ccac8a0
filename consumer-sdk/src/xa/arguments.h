// What crosses the C interface, to and from its C++ form. Errors are `kInvalidArgument`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "escrow/xa_session.h"
#include "escrow/xa_switch.h"

namespace escrow::sdk {

// The info string of xa_open. Its values are for `XaSession::Connect` to judge.
absl::StatusOr<XaSessionOptions> ParseXaInfo(const char* info);

absl::StatusOr<Xid> XidFromC(const XID* xid);
XID XidToC(const Xid& xid);

absl::StatusOr<Message> MessageFromC(const escrow_xa_message* message);

// A delivery, and a view of it for C.
class CDelivery {
 public:
  explicit CDelivery(Delivery delivery);
  CDelivery(const CDelivery&) = delete;
  CDelivery& operator=(const CDelivery&) = delete;

  const escrow_xa_message& view() const { return view_; }

 private:
  const Delivery delivery_;
  const std::string id_;
  std::vector<const char*> keys_;
  std::vector<escrow_xa_property> properties_;
  escrow_xa_message view_{};
};

}  // namespace escrow::sdk
