// Other tests prove nothing if these tools do not do what they say.
#include <sys/socket.h>

#include <csignal>
#include <optional>
#include <thread>

#include "gtest/gtest-spi.h"
#include "gtest/gtest.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/process.h"

namespace escrow::testing {
namespace {

TEST(TestProcess, PassesInputAndCapturesOutputAndExitCode) {
  const ProcessResult result = RunProcess({"sh", "-c", "cat; echo $WORD >&2; exit 7"},
                                          {.input = "in", .environment = {{"WORD", "err"}}});
  EXPECT_EQ(result.exit_code, 7);
  EXPECT_EQ(result.out, "in");
  EXPECT_EQ(result.err, "err\n");
}

TEST(TestProcess, OutlivesTheThreadThatStartedIt) {
  std::optional<Process> process;
  std::thread([&] { process.emplace(std::vector<std::string>{"sleep", "300"}); }).join();
  process->Signal(SIGTERM);
  EXPECT_EQ(process->Wait(), 128 + SIGTERM);
}

TEST(TestProcess, SanitizerReportFailsTheTest) {
  EXPECT_NONFATAL_FAILURE(RunProcess({"sh", "-c", "echo 'ERROR: LeakSanitizer: leaks' >&2"}),
                          "A sanitizer found a fault");
}

class TestProxy : public ::testing::Test {
 protected:
  TestProxy() {
    port_.Listen();
    client_ = ConnectToLoopback(proxy_.address());
    server_ = Descriptor(::accept4(port_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  }

  static void Write(const Descriptor& socket, std::string_view bytes) {
    ASSERT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
  }

  // Gives less if the connection ends first.
  static std::string Read(const Descriptor& socket, std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(0, ::recv(socket.get(), bytes.data(), size, MSG_WAITALL)));
    return bytes;
  }

  ReservedPort port_;
  FaultProxy proxy_{port_.address()};
  Descriptor client_;
  Descriptor server_;
};

TEST_F(TestProxy, HoldsRepliesUntilHealedWhileRequestsPass) {
  proxy_.HoldReplies();
  Write(server_, "reply");
  Write(client_, "request");
  EXPECT_EQ(Read(server_, 7), "request");
  ASSERT_TRUE(WaitUntil([&] { return proxy_.held_bytes() == 5; }));
  proxy_.Heal();
  EXPECT_EQ(Read(client_, 5), "reply");
}

TEST_F(TestProxy, DeliversNothingAfterADiscardedReply) {
  proxy_.DiscardReplies();
  Write(server_, "lost");
  ASSERT_TRUE(WaitUntil([&] { return proxy_.discarded_bytes() == 4; }));
  proxy_.Heal();
  Write(server_, "later");
  ASSERT_TRUE(WaitUntil([&] { return proxy_.discarded_bytes() == 9; }));
  proxy_.Cut();
  EXPECT_EQ(Read(client_, 1), "");
  EXPECT_EQ(Read(server_, 1), "");
}

TEST_F(TestProxy, RefusesNewConnectionsOnRequest) {
  proxy_.RefuseConnections();
  EXPECT_EQ(Read(ConnectToLoopback(proxy_.address()), 1), "");
  EXPECT_EQ(proxy_.connections(), 1);
}

}  // namespace
}  // namespace escrow::testing
