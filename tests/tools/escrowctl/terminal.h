#pragma once

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/process.h"

namespace escrow::testing {

// A program in the foreground of a pseudo-terminal of its own.
class Terminal {
 public:
  explicit Terminal(std::vector<std::string> args)
      : master_(::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
    EXPECT_EQ(::unlockpt(master_.get()), 0);
    // The leader of a session adopts the first terminal that it opens.
    args.insert(args.begin(),
                {"setsid", "sh", "-c", R"(exec "$@" <>"$0" >&0 2>&0)", ::ptsname(master_.get())});
    process_.emplace(std::move(args), ProcessOptions{.environment = {{"TERM", "xterm"}}});
  }

  void Type(const std::string& keys) const {
    EXPECT_EQ(::write(master_.get(), keys.data(), keys.size()), std::ssize(keys));
  }

  // All that has been written to it, control codes included.
  const std::string& output() const {
    std::array<char, 4096> piece{};
    for (ssize_t size = 0; (size = ::read(master_.get(), piece.data(), piece.size())) > 0;) {
      output_.append(piece.data(), size);
    }
    return output_;
  }

  // Looks only past what the last call found.
  [[nodiscard]] bool WaitFor(const std::string& text) const {
    if (!WaitUntil([&] { return output().find(text, seen_) != std::string::npos; })) return false;
    seen_ = output_.find(text, seen_) + text.size();
    return true;
  }

  int Wait() const {
    EXPECT_TRUE(WaitUntil([&] {
      output();
      return !process_->running();
    }));
    return process_->Wait();
  }

  bool Echoes() const {
    termios modes{};
    return ::tcgetattr(master_.get(), &modes) == 0 && (modes.c_lflag & ECHO) != 0;
  }

 private:
  Descriptor master_;
  std::optional<Process> process_;
  mutable std::string output_;
  mutable std::size_t seen_ = 0;
};

}  // namespace escrow::testing
