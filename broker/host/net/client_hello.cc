#include "broker/host/net/client_hello.h"

#include <algorithm>

#include "common/remoting/bytes.h"

namespace escrow::host {
namespace {

using api::rocketmq::remoting::ByteReader;

constexpr std::size_t kRecordHeaderBytes = 5;
constexpr std::uint8_t kClientHello = 1;
constexpr std::uint16_t kAlpnExtension = 16;
// ALPN's forerunner, which gRPC still takes.
constexpr std::uint16_t kNpnExtension = 13172;

}  // namespace

std::size_t TlsRecordBytes(absl::string_view start) {
  ByteReader header(start);
  header.Take(/*type and version*/ 3);
  return std::min(kRecordHeaderBytes + header.Read<std::uint16_t>(), kMaxTlsRecordBytes);
}

bool OffersNoProtocol(absl::string_view record) {
  ByteReader hello(record);
  hello.Take(kRecordHeaderBytes);
  if (hello.Read<std::uint8_t>() != kClientHello) return false;
  hello.Take(/*length, version and random*/ 3 + 2 + 32);
  hello.ReadSized</*session id*/ std::uint8_t>();
  hello.ReadSized</*cipher suites*/ std::uint16_t>();
  hello.ReadSized</*compression methods*/ std::uint8_t>();
  ByteReader extensions(hello.ReadSized<std::uint16_t>());
  while (!extensions.rest().empty()) {
    const auto type = extensions.Read<std::uint16_t>();
    if (type == kAlpnExtension || type == kNpnExtension) return false;
    extensions.ReadSized<std::uint16_t>();
  }
  return hello.ok() && extensions.ok();
}

}  // namespace escrow::host
