#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/launcher/loopback.h"
#include "tools/launcher/process.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::launcher {

// An escrow-broker on a directory and a port of its own, which it keeps when it is started again.
class Broker {
 public:
  // `program` is the broker's path, after any command that ends by exec'ing it. The directory is
  // made in `parent`, as for `TempDir`. Nothing is started yet.
  explicit Broker(Command program, const std::filesystem::path& parent = {})
      : program_(std::move(program)), dir_(parent) {}

  // Returns once it serves, or throws with its log. `flags` may replace --data-dir=DIR and
  // --listen=ADDRESS, and hold for later starts too.
  void Start(std::vector<std::string> flags, std::chrono::milliseconds timeout = kPatience);
  void Start() { Start(flags_, start_timeout_); }

  // These do nothing to a broker that is down.
  void Signal(int signal) const;
  bool EndsWithin(std::chrono::milliseconds timeout) const;
  // Waits for its end as `Process::Wait` does, and gives the exit code. It is then down.
  int Wait(std::chrono::milliseconds timeout = kPatience);

  // From `Start` until `Wait`.
  bool started() const { return process_.has_value(); }
  bool running() const { return process_ && process_->running(); }
  pid_t pid() const { return process_ ? process_->pid() : -1; }
  // The "HOST:PORT" that it announced.
  const std::string& address() const { return address_; }
  std::filesystem::path data_dir() const { return dir_.path() / "data"; }
  // The standard error of all its runs.
  std::string log() const { return earlier_log_ + (process_ ? process_->err() : ""); }

 private:
  bool HasFlag(std::string_view prefix) const;

  const Command program_;
  const TempDir dir_;
  std::vector<std::string> flags_;
  std::chrono::milliseconds start_timeout_ = kPatience;
  std::string address_ = "127.0.0.1:0";
  std::string earlier_log_;
  std::optional<Process> process_;
  // Held while the broker is down, so that nobody else is given its port.
  std::optional<ReservedPort> reservation_;
};

}  // namespace escrow::launcher
