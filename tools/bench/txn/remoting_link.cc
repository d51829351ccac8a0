#include "tools/bench/txn/remoting_link.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

#include "common/address.h"
#include "common/remoting/bytes.h"
#include "common/status_macros.h"

namespace escrow::bench {
namespace {

// The ordinal of release 5.3.3.
constexpr std::int32_t kClientVersion = 479;

absl::Status LostConnection(const char* reason) {
  return absl::UnavailableError(absl::StrCat("lost the connection to the broker: ", reason));
}

}  // namespace

absl::StatusOr<RemotingLink> RemotingLink::Connect(const std::string& address,
                                                   std::chrono::milliseconds timeout) {
  const auto failure = [&](const char* reason) {
    return absl::UnavailableError(absl::StrCat("cannot connect to ", address, ": ", reason));
  };
  const std::optional<Address> server = Address::ParseServer(address);
  if (!server) return failure("it is not HOST:PORT");
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(server->host.c_str(), std::to_string(server->port).c_str(),
                                      &hints, &found)) {
    return failure(::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  const timeval limit{.tv_sec = timeout.count() / 1000, .tv_usec = timeout.count() % 1000 * 1000};
  const int on = 1;
  int error = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    launcher::Descriptor socket(::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket.valid() &&
        ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        ::connect(socket.get(), each->ai_addr, each->ai_addrlen) == 0) {
      return RemotingLink(std::move(socket));
    }
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  return failure(std::strerror(error));
}

void RemotingLink::Ask(remoting::RequestCode code, std::int32_t opaque, remoting::Fields fields,
                       absl::string_view body) {
  remoting::AppendFrame(
      out_, {.code = static_cast<std::int32_t>(code), .opaque = opaque, .version = kClientVersion},
      {}, fields, body);
}

void RemotingLink::TellOneWay(remoting::RequestCode code, remoting::Fields fields) {
  remoting::AppendFrame(out_,
                        {.code = static_cast<std::int32_t>(code),
                         .flag = remoting::Header::kOneWay,
                         .version = kClientVersion},
                        {}, fields, {});
}

absl::Status RemotingLink::Flush() {
  if (out_.empty()) return absl::OkStatus();
  const ssize_t taken =
      ::send(fd(), out_.data() + sent_, out_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (taken < 0) return errno == EAGAIN ? absl::OkStatus() : LostConnection(std::strerror(errno));
  sent_ += taken;
  // So that a byte is moved at most once, however long the queue is.
  if (2 * sent_ >= out_.size()) out_.erase(0, std::exchange(sent_, 0));
  return absl::OkStatus();
}

absl::Status RemotingLink::Receive(
    remoting::FrameDecoder& decoder,
    absl::FunctionRef<absl::Status(const remoting::Frame&)> on_reply) {
  static thread_local std::array<char, 64 * kKiB> chunk{};
  const ssize_t got = ::recv(fd(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (got == 0) return LostConnection("it was closed");
  if (got < 0) return errno == EAGAIN ? absl::OkStatus() : LostConnection(std::strerror(errno));
  in_.append(chunk.data(), got);
  absl::string_view rest = in_;
  while (rest.size() >= remoting::kLengthBytes) {
    remoting::ByteReader reader(rest);
    const auto length = reader.Read<std::uint32_t>();
    if (length > remoting::kMaxFrameBytes) {
      return absl::UnknownError("the broker does not speak the Remoting protocol");
    }
    const absl::string_view bytes = reader.Take(length);
    if (!reader.ok()) break;
    rest = reader.rest();
    ESCROW_RETURN_IF_ERROR(decoder.Decode(bytes));
    if (decoder.frame().is_reply()) ESCROW_RETURN_IF_ERROR(on_reply(decoder.frame()));
  }
  in_.erase(0, in_.size() - rest.size());
  return absl::OkStatus();
}

}  // namespace escrow::bench
