// A client's non-blocking socket, with or without TLS.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "common/address.h"

struct ssl_ctx_st;
struct ssl_st;

namespace escrow::api::rocketmq::remoting {

class Socket {
 public:
  // Takes over the descriptor.
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  // The handshake happens within the first reads.
  bool StartTls(ssl_ctx_st& context);

  // Each gives the bytes that it has moved, 0 if it would block, and nothing once that direction
  // has ended.
  std::optional<std::size_t> Read(std::span<char> buffer);
  std::optional<std::size_t> Write(absl::string_view bytes);

  // Reads still give what has arrived, and then end.
  void EndReading() const;
  void EndBothWays() const;

  int descriptor() const { return descriptor_; }
  bool is_tls() const { return tls_ != nullptr; }
  Address LocalAddress() const;
  Address PeerAddress() const;

 private:
  std::optional<std::size_t> AfterTlsFailure(int result) const;

  const int descriptor_;
  ssl_st* tls_ = nullptr;
};

}  // namespace escrow::api::rocketmq::remoting
