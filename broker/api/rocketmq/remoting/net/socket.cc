#include "broker/api/rocketmq/remoting/net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/strings/strip.h"

namespace escrow::api::rocketmq::remoting {
namespace {

Address AddressBy(decltype(&::getsockname) ask, int descriptor) {
  // The port is at the same place in an IPv4 and an IPv6 address.
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> host{};
  if (ask(descriptor, generic, &length) == 0) {
    ::getnameinfo(generic, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  }
  // A socket for both families shows an IPv4 address in this form.
  return {std::string(absl::StripPrefix(host.data(), "::ffff:")), ntohs(address.sin6_port)};
}

std::optional<std::size_t> AfterSocketFailure() {
  return errno == EAGAIN ? std::optional<std::size_t>(0) : std::nullopt;
}

}  // namespace

Socket::~Socket() {
  SSL_free(tls_);
  ::close(descriptor_);
}

bool Socket::StartTls(SSL_CTX& context) {
  tls_ = SSL_new(&context);
  if (tls_ == nullptr || SSL_set_fd(tls_, descriptor_) != 1) {
    ERR_clear_error();
    return false;
  }
  SSL_set_mode(tls_, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                         SSL_MODE_RELEASE_BUFFERS);
  SSL_set_accept_state(tls_);
  return true;
}

std::optional<std::size_t> Socket::Read(std::span<char> buffer) {
  if (tls_ != nullptr) {
    ERR_clear_error();
    std::size_t size = 0;
    const int result = SSL_read_ex(tls_, buffer.data(), buffer.size(), &size);
    return result == 1 ? size : AfterTlsFailure(result);
  }
  const ssize_t size = ::recv(descriptor_, buffer.data(), buffer.size(), 0);
  if (size == 0) return std::nullopt;
  return size > 0 ? static_cast<std::size_t>(size) : AfterSocketFailure();
}

std::optional<std::size_t> Socket::Write(absl::string_view bytes) {
  if (tls_ != nullptr) {
    ERR_clear_error();
    std::size_t size = 0;
    const int result = SSL_write_ex(tls_, bytes.data(), bytes.size(), &size);
    return result == 1 ? size : AfterTlsFailure(result);
  }
  const ssize_t size = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return size >= 0 ? static_cast<std::size_t>(size) : AfterSocketFailure();
}

std::optional<std::size_t> Socket::AfterTlsFailure(int result) const {
  const int error = SSL_get_error(tls_, result);
  // Or gRPC would take the error for its own, on this thread.
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  return std::nullopt;
}

void Socket::EndReading() const { ::shutdown(descriptor_, SHUT_RD); }

void Socket::EndBothWays() const { ::shutdown(descriptor_, SHUT_RDWR); }

Address Socket::LocalAddress() const { return AddressBy(::getsockname, descriptor_); }

Address Socket::PeerAddress() const { return AddressBy(::getpeername, descriptor_); }

}  // namespace escrow::api::rocketmq::remoting
