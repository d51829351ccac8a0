// A home for servers such as PostgreSQL and RabbitMQ, apart from the system's own installation.
#pragma once

#include <csignal>
#include <deque>
#include <filesystem>
#include <functional>
#include <string>

#include "tools/launcher/loopback.h"
#include "tools/launcher/process.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::launcher {

// A temporary directory, and the programs that run in it. They never run as root, which such
// servers refuse, and get no variable of this process but PATH. A command may begin with NAME=VALUE
// words.
class Sandbox {
 public:
  // The directory is made in `parent`, as for `TempDir`. Each wait ends once `is_cancelled`.
  explicit Sandbox(
      const std::filesystem::path& parent = {},
      std::function<bool()> is_cancelled = [] { return false; });
  // Stops the servers, the latest first.
  ~Sandbox();

  const std::filesystem::path& path() const { return dir_.path(); }
  // A free "127.0.0.1:PORT", which is kept from others while this object lasts.
  const std::string& ReserveAddress() { return ports_.emplace_back().address(); }
  // A file that only the programs can read.
  void Write(const std::string& name, std::string_view content) const;

  // Runs it to its end, and gives its standard output. Throws unless it succeeds.
  std::string Run(const Command& command) const;
  bool Succeeds(const Command& command) const;
  // Returns once `is_ready`, or throws. The server gets `stop_signal`, which is SIGKILL or SIGQUIT,
  // when this object or the calling process goes away.
  void Serve(const Command& command, const std::function<bool()>& is_ready,
             int stop_signal = SIGKILL);

 private:
  struct Server {
    Server(const Command& command, int signal)
        : process(command, {.own_process_group = true}), stop_signal(signal) {}

    Process process;
    int stop_signal;
  };

  Command Confined(const Command& command, int stop_signal) const;
  int RunToEnd(const Process& process) const;

  const TempDir dir_;
  const std::function<bool()> is_cancelled_;
  std::deque<ReservedPort> ports_;
  std::deque<Server> servers_;
};

// The path of a program such as "initdb". Debian keeps these off the PATH, in a directory for each
// version, of which this takes the newest.
std::string PostgresProgram(const std::string& name);

}  // namespace escrow::launcher
