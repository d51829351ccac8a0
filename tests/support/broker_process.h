#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/loopback.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {

// A real escrow-broker on a directory and a port of its own. A crash or a sanitizer report fails
// the test, and a failed test prints the broker's log.
class BrokerProcess {
 public:
  // Starts it, with `flags` besides --data-dir and --listen. A `launcher` is a command that is
  // given the broker's command line, and ends by exec'ing it.
  explicit BrokerProcess(std::vector<std::string> flags = {},
                         std::vector<std::string> launcher = {});
  BrokerProcess(const BrokerProcess&) = delete;
  BrokerProcess& operator=(const BrokerProcess&) = delete;
  // Stops it, and expects the exit code 0.
  ~BrokerProcess();

  // Starts it again on the same port and directory. Returns once it serves, or throws.
  void Start();
  // The same, with these flags from now on.
  void Start(std::vector<std::string> flags);

  // Ends it by SIGKILL.
  void Kill();
  // Ends it by SIGTERM, and gives its exit code.
  int Stop();
  // For a broker that is expected to end by itself. Gives its exit code.
  int Wait();
  // For SIGSTOP and SIGCONT.
  void Signal(int signal) const;

  bool running() const { return process_ && process_->running(); }
  pid_t pid() const { return process_ ? process_->pid() : -1; }
  // "127.0.0.1:PORT".
  const std::string& address() const { return address_; }
  std::filesystem::path data_dir() const { return dir_.path() / "data"; }
  // The standard error of all its runs.
  std::string log() const;

 private:
  TempDir dir_;
  std::vector<std::string> launcher_;
  std::vector<std::string> flags_;
  std::string address_ = "127.0.0.1:0";
  std::string earlier_log_;
  std::optional<Process> process_;
  // Held while the broker is down, so that no other test is given its port.
  std::optional<ReservedPort> reservation_;
};

}  // namespace escrow::testing
