// Real programs, run from tests.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <future>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/descriptor.h"
#include "tests/support/wait.h"

namespace escrow::testing {

// The path of one of this build's programs, such as "escrowctl".
std::string BinaryPath(std::string_view name);

// The path of a file of the project, such as "tools/quickstart.sh".
std::string SourcePath(std::string_view name);

struct ProcessOptions {
  // All of its standard input.
  std::string input;
  // Added to the test's own environment, of which the ESCROW_* variables are left out.
  std::map<std::string, std::string> environment;
};

// A child process with its output captured. It is killed when this object or the test's process
// goes away. A sanitizer report in its standard error fails the test. Thread-safe.
class Process {
 public:
  // `args[0]` is a path, or a name on the PATH.
  explicit Process(std::vector<std::string> args, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running() const;
  // What it has written so far.
  std::string out() const;
  std::string err() const;

  void Signal(int signal) const;

  // Gives the exit code, or 128 plus the signal that ended it. If the time runs out, kills it and
  // fails the test.
  int Wait(std::chrono::milliseconds timeout = kPatience) const;

  // Waits for `text` on its standard output. False if it ends or the time runs out first.
  [[nodiscard]] bool WaitForOutput(std::string_view text,
                                   std::chrono::milliseconds timeout = kPatience) const;

 private:
  std::string name_;
  Descriptor out_;
  Descriptor err_;
  pid_t pid_ = -1;
  std::shared_future<int> exit_code_;
};

struct ProcessResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);

// Runs a program to its end. (Inside a test, the name `Run` is taken by GoogleTest.)
ProcessResult RunProcess(std::vector<std::string> args, const ProcessOptions& options = {});

}  // namespace escrow::testing
