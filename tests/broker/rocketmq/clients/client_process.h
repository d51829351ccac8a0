// The programs beside this file, each on one of RocketMQ's own clients.
#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {

// Several of the clients' timers, of up to 30 seconds each, may pass one after the other.
inline constexpr auto kClientPatience = 4 * kPatience;

// For a broker or node. An "unknown" may be repeated for as long as a test takes.
std::vector<std::string> QuickCheckFlags();

// The path of a program or folder that CMakeLists.txt builds, or of one that tools/ installs.
std::string BuiltPath(const std::string& name);
std::string InstalledPath(const std::string& name);

// The command line of a JVM with the class path `client`, such as "classic-5", and then `args`.
std::vector<std::string> Java(const std::string& client, const std::vector<std::string>& args);

// Its logs, offsets and caches go to a folder of its own, and it is told the name server in every
// way that a client looks for one, since they otherwise ask a host on the internet. A failed test
// prints its output and its logs.
class ClientProcess {
 public:
  ClientProcess(const std::vector<std::string>& command, const std::string& name_server);
  ClientProcess(const ClientProcess&) = delete;
  ClientProcess& operator=(const ClientProcess&) = delete;
  ~ClientProcess();

  [[nodiscard]] bool Prints(const std::string& line) const {
    return process_.WaitForOutput(line + "\n", kClientPatience);
  }
  // Gives the exit code.
  int Wait() const { return process_.Wait(kClientPatience); }
  std::string out() const { return process_.out(); }
  pid_t pid() const { return process_.pid(); }

 private:
  TempDir home_;
  Process process_;
};

}  // namespace escrow::testing
