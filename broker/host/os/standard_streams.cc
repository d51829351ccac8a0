#include "broker/host/os/standard_streams.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace escrow::host {
namespace {

constexpr std::size_t kMaxQueuedLogBytes = kMiB;
constexpr std::chrono::seconds kFlushTime(1);

// Or a segment or a socket would be given the closed one's number, and be logged into.
void OpenClosedStreams() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

// gRPC opens a descriptor as it is loaded, so this has to run before any library's initializer.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kFirstOfAll)() = OpenClosedStreams;

bool AwaitRoom(int descriptor, int timeout_ms) {
  pollfd watched{.fd = descriptor, .events = POLLOUT};
  return ::poll(&watched, 1, timeout_ms) > 0;
}

void WriteAll(int descriptor, absl::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN || errno == EINTR) {
      AwaitRoom(descriptor, -1);
    } else {
      return;
    }
  }
}

class LogQueue {
 public:
  void Add(absl::string_view text) {
    const std::lock_guard lock(mutex_);
    if (dropped_ == 0 && queued_.size() + text.size() <= kMaxQueuedLogBytes) {
      queued_.append(text.data(), text.size());
    } else {
      ++dropped_;
    }
    is_empty_ = false;
    changed_.notify_all();
  }

  void Flush() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kFlushTime, [&] { return is_empty_; });
  }

  [[noreturn]] void WriteForever() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !is_empty_; });
      std::string text = std::exchange(queued_, {});
      if (dropped_ > 0) {
        absl::StrAppend(&text, "escrow-broker: dropped ", std::exchange(dropped_, 0),
                        " lines here, since the standard error was not being read\n");
      }
      lock.unlock();
      WriteAll(STDERR_FILENO, text);
      lock.lock();
      is_empty_ = queued_.empty() && dropped_ == 0;
      changed_.notify_all();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string queued_;
  std::size_t dropped_ = 0;
  // Nothing is being written either.
  bool is_empty_ = true;
};

LogQueue& TheLogQueue() {
  static auto* queue = new LogQueue;
  return *queue;
}

}  // namespace

void QueueStandardError() {
  // A terminal could stop a broker in the background for writing to it.
  std::signal(SIGTTOU, SIG_IGN);
  std::thread([] { TheLogQueue().WriteForever(); }).detach();
  const auto enqueue = [](void* /*cookie*/, const char* text, std::size_t size) {
    TheLogQueue().Add({text, size});
    return static_cast<ssize_t>(size);
  };
  // glog, gRPC and Protobuf all write to this variable, which glibc lets a program set.
  stderr = ::fopencookie(nullptr, "w", {.write = enqueue});
  std::setvbuf(stderr, nullptr, _IONBF, 0);
}

void FlushStandardError() { TheLogQueue().Flush(); }

void WriteCrashReport(const char* text, std::size_t size) {
  if (AwaitRoom(STDERR_FILENO, /*timeout_ms=*/10)) std::ignore = ::write(STDERR_FILENO, text, size);
}

void PrintInBackground(std::string line) {
  std::thread([line = std::move(line)] {
    FlushStandardError();
    WriteAll(STDOUT_FILENO, line);
  }).detach();
}

}  // namespace escrow::host
