// The broker serves and stops, whatever is attached to its process.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <termios.h>

#include <cstdlib>

#include "tests/broker/resources/raw_call.h"

namespace escrow::testing {
namespace {

class Attachments : public ::testing::Test {
 protected:
  // The shell's words come before and after the broker's command line.
  void Start(const std::string& before, const std::string& after) {
    broker_.emplace(Words{"sh", "-c", absl::StrCat(before, " exec \"$@\" ", after), "sh",
                          BinaryPath("escrow-broker"), "--data-dir", dir_.path() / "data",
                          "--listen", port_.address()});
  }

  void ExpectToServe() {
    ASSERT_TRUE(WaitUntil([&] { return ConnectToLoopback(port_.address()).valid(); }));
    const auto channel = ChannelTo(port_.address());
    // Protobuf logs this one by itself.
    EXPECT_FALSE(RawCall(channel, "/escrow.v1.Admin/GetTopic", "\x0a\x01\xff").Finish().ok());
    EXPECT_THAT(Stream(channel, {}).Ask("send { messages { topic: 'orders' } }"), IsServed());
  }

  void ExpectToStop() {
    broker_->Signal(SIGTERM);
    EXPECT_EQ(broker_->Wait(), 0);
  }

  Descriptor MakeFullPipe() const {
    OrThrow(::mkfifo(path_.c_str(), 0600), "mkfifo");
    Descriptor pipe(OrThrow(::open(path_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC), "open"));
    while (::write(pipe.get(), "................", 16) > 0) {
    }
    return pipe;
  }

  static bool EventuallyGives(const Descriptor& source, const std::string& text) {
    std::string all;
    return WaitUntil([&] {
      std::array<char, 4096> some{};
      for (ssize_t size = 0; (size = ::read(source.get(), some.data(), some.size())) > 0;) {
        all.append(some.data(), size);
      }
      return all.find(text) != std::string::npos;
    });
  }

  TempDir dir_;
  const std::string path_ = dir_.path() / "attached";
  ReservedPort port_;
  std::optional<Process> broker_;
};

TEST_F(Attachments, AFullPipeGetsItsLinesOnceItIsRead) {
  const Descriptor pipe = MakeFullPipe();
  Start("", ">" + path_ + " 2>&1");
  ExpectToServe();
  EXPECT_TRUE(EventuallyGives(pipe, "Serving "));
  ExpectToStop();
}

TEST_F(Attachments, AStoppedTerminal) {
  const Descriptor master(OrThrow(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt"));
  OrThrow(::unlockpt(master.get()), "unlockpt");
  const std::string name = ::ptsname(master.get());
  const Descriptor terminal(OrThrow(::open(name.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC), "open"));
  OrThrow(::tcflow(terminal.get(), TCOOFF), "tcflow");
  Start("", ">" + name + " 2>&1");
  ExpectToServe();
  ExpectToStop();
}

TEST_F(Attachments, ClosedStreamsAreNotTakenForTheBrokersFiles) {
  Start("", "<&- >&- 2>&-");
  ExpectToServe();
  for (int descriptor = 0; descriptor <= 2; ++descriptor) {
    EXPECT_EQ(
        std::filesystem::read_symlink(absl::StrCat("/proc/", broker_->pid(), "/fd/", descriptor)),
        "/dev/null");
  }
  ExpectToStop();
}

TEST_F(Attachments, AServiceManagerThatIsBehindIsToldOnceItReads) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path_.copy(address.sun_path, sizeof address.sun_path - 1);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const auto new_socket = [] {
    return Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  };
  const Descriptor manager = new_socket();
  OrThrow(::bind(manager.get(), generic, sizeof address), "bind");
  // From a new socket each time, so that it is the manager's queue that fills.
  const auto fill = [&] {
    while (::sendto(new_socket().get(), ".", 1, 0, generic, sizeof address) > 0) {
    }
  };
  fill();
  Start("export NOTIFY_SOCKET=" + path_ + ";", "");
  ExpectToServe();
  EXPECT_TRUE(EventuallyGives(manager, "READY=1"));
  fill();
  ExpectToStop();
}

using Reloading = AccessTest;

TEST_F(Reloading, AFifoInPlaceOfTheKeysIsRefused) {
  const std::string path = dir.path() / "access.toml";
  std::filesystem::remove(path);
  OrThrow(::mkfifo(path.c_str(), 0600), "mkfifo");
  Reload("is not a regular file");
  Do("shop", "send { messages { topic: 'orders' } }");
}

TEST_F(Reloading, AFileThatHangsHoldsUpNoCall) {
  // Whoever opens a file waits for the holder of its lease, who is told by this signal.
  std::signal(SIGIO, SIG_IGN);
  const Descriptor holder(::open((dir.path() / "access.toml").c_str(), O_RDWR | O_CLOEXEC));
  OrThrow(::fcntl(holder.get(), F_SETLEASE, F_WRLCK), "fcntl");
  broker.Signal(SIGHUP);
  ASSERT_TRUE(WaitUntil([&] { return ::fcntl(holder.get(), F_GETLEASE) != F_WRLCK; }));
  EXPECT_THAT(
      Stream(ChannelTo(broker.address()), As("shop")).Ask("send { messages { topic: 'orders' } }"),
      IsServed());
  EXPECT_THAT(broker.log(), Not(HasSubstr("Reloaded the access keys")));
}

}  // namespace
}  // namespace escrow::testing
