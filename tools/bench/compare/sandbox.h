// A temporary directory, and the programs that run in it.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace escrow::bench {

// The programs get no variable of this process but PATH, so no setting of the system's own servers
// reaches them. They end with this object, or with the calling thread.
class Sandbox {
 public:
  // It may begin with NAME=VALUE words.
  using Command = std::vector<std::string>;

  enum class User : std::uint8_t { kSame, kNeverRoot };

  Sandbox() = default;
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  absl::Status Make(const std::filesystem::path& parent, User user);
  const std::filesystem::path& directory() const { return directory_; }
  // A free one on 127.0.0.1.
  absl::StatusOr<int> ReservePort();
  absl::Status Write(const std::string& name, const std::string& content) const;

  // Runs it to its end, or to an interrupt. Gives its standard output.
  absl::StatusOr<std::string> Execute(const Command& command) const;
  // Returns once `is_ready`. It will be ended by `stop_signal`.
  absl::Status Serve(const Command& command, absl::FunctionRef<bool()> is_ready,
                     int stop_signal = SIGKILL);

 private:
  struct Server {
    pid_t pid;
    int stop_signal;
  };

  absl::StatusOr<pid_t> Launch(const Command& command, const std::string& output,
                               int stop_signal) const;
  absl::Status Failure(const Command& command, const std::string& how) const;

  std::filesystem::path directory_;
  bool as_nobody_ = false;
  std::vector<int> sockets_;
  std::vector<Server> servers_;
};

// Whether something listens on this port of 127.0.0.1.
bool IsListening(int port);

// While it lasts, this process inherits the helpers that its servers leave behind. It waits for
// them to end.
class Orphanage {
 public:
  Orphanage();
  Orphanage(const Orphanage&) = delete;
  Orphanage& operator=(const Orphanage&) = delete;
  ~Orphanage();
};

}  // namespace escrow::bench
