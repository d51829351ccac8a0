#pragma once

#include <sys/types.h>

#include <chrono>
#include <future>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/launcher/descriptor.h"
#include "tools/launcher/wait.h"

namespace escrow::launcher {

// A path or a name on the PATH, and then the arguments.
using Command = std::vector<std::string>;

struct ProcessOptions {
  // All of its standard input.
  std::string input;
  // Added to the caller's own environment, of which the ESCROW_* variables are left out.
  std::map<std::string, std::string> environment;
  // For servers: Ctrl-C then reaches only the caller, which may have requests to finish.
  bool own_process_group = false;
};

// A child process with its output captured. It is killed when this object or the calling process
// goes away. Thread-safe.
class Process {
 public:
  explicit Process(Command command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  const std::string& name() const { return name_; }
  pid_t pid() const { return pid_; }
  bool running() const { return !EndsWithin({}); }
  // What it has written so far.
  std::string out() const;
  std::string err() const;

  void Signal(int signal) const;

  bool EndsWithin(std::chrono::milliseconds timeout) const;
  // Gives the exit code, or 128 plus the signal that ended it. Kills it if the time runs out.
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

// The last lines of a program's output, to quote in an error.
std::string Tail(const std::string& output);

}  // namespace escrow::launcher
