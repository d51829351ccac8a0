// What the first record of a TLS connection says of the protocol within.
#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace escrow::host {

inline constexpr std::size_t kMaxTlsRecordBytes = 5 + (1 << 14);

// The size of the record that begins with these bytes, or of its header until that is whole.
std::size_t TlsRecordBytes(absl::string_view start);

// gRPC's clients must offer HTTP/2 by ALPN, and RocketMQ's classic ones offer nothing. False as
// well for what is not a whole ClientHello.
bool OffersNoProtocol(absl::string_view record);

}  // namespace escrow::host
