// One port for plaintext and TLS, and for peers that speak neither.
#include <sys/socket.h>

#include "tests/broker/rocketmq/raw_client.h"

namespace escrow::testing {
namespace {

using ::testing::HasSubstr;

bool IsClosedByPeer(const Descriptor& socket) {
  char byte = 0;
  const ssize_t got = ::recv(socket.get(), &byte, 1, MSG_DONTWAIT);
  return got == 0 || (got < 0 && errno == ECONNRESET);
}

Descriptor ConnectAndSay(const BrokerProcess& broker, std::string_view bytes) {
  Descriptor socket = ConnectToLoopback(broker.address());
  EXPECT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
  return socket;
}

TEST(SharedPort, SilentPeersHoldUpNobodyAndAreSentAway) {
  const BrokerProcess broker({"--max-connections=1"});
  // More than the broker takes sockets.
  std::vector<Descriptor> peers;
  peers.push_back(ConnectAndSay(broker, "\x16"));
  peers.push_back(ConnectAndSay(broker, "PRI"));
  while (peers.size() < 200) peers.push_back(ConnectToLoopback(broker.address()));
  EXPECT_EQ(RawClient(broker).Send(Order("A")).status().code(), rmq::OK);
  EXPECT_TRUE(WaitUntil([&] { return std::ranges::all_of(peers, IsClosedByPeer); }));
}

TEST(SharedPort, AKeyThatDoesNotFitItsCertificateStopsTheStart) {
  const BrokerProcess first;
  const BrokerProcess second;
  const TempDir dir;
  const auto error_with = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {BinaryPath("escrow-broker"), "--data-dir", dir.path(), "--listen=127.0.0.1:0"});
    const ProcessResult result = RunProcess(std::move(flags));
    EXPECT_NE(result.exit_code, 0);
    return result.err;
  };
  const std::string certificate = first.data_dir() / "tls/certificate.pem";
  EXPECT_THAT(error_with({"--tls-cert", certificate}), HasSubstr("--tls-key"));
  EXPECT_THAT(error_with({"--tls-cert", certificate, "--tls-key", dir.path() / "absent.pem"}),
              HasSubstr("absent.pem"));
  EXPECT_THAT(
      error_with({"--tls-cert", certificate, "--tls-key", second.data_dir() / "tls/key.pem"}),
      HasSubstr("is not the key of"));
}

}  // namespace
}  // namespace escrow::testing
