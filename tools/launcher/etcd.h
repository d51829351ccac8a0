// A real etcd, from Debian's etcd-server.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/launcher/loopback.h"
#include "tools/launcher/process.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::launcher {

struct EtcdOptions {
  std::size_t members = 1;
  // Where clients reach it. Its members talk over loopback.
  std::string host = "127.0.0.1";
  // A command that is given the command line of etcd or etcdctl, and ends by exec'ing it.
  Command launcher;
  std::vector<std::string> flags;
  // With this, `flags` name the certificate.
  bool uses_tls = false;
  // As for `TempDir`.
  std::filesystem::path parent;
};

class Etcd {
 public:
  // Returns once it serves, or throws.
  explicit Etcd(EtcdOptions options = {});

  // Starts the members that are down, on the same ports and directories.
  void Start();
  void Kill(std::size_t member = 0) { members_.at(member).process.reset(); }
  // Each kills the members, replaces their data, and starts them again.
  void Wipe();
  void Restore(const std::filesystem::path& snapshot);
  // For SIGSTOP and SIGCONT.
  void Signal(int signal, std::size_t member = 0) const;

  const EtcdOptions& options() const { return options_; }
  // For --etcd.
  std::string endpoints() const;
  // The last lines from each member that is up.
  std::string log() const;

 private:
  struct Member {
    ReservedPort client_port;
    ReservedPort peer_port;
    std::optional<Process> process;
  };

  std::string ClientUrl(const Member& member) const;
  // The flags that say which member it is, for etcd and for etcdctl.
  Command IdentityOf(std::size_t member) const;
  void Erase();
  Command CommandOf(std::size_t member) const;

  const EtcdOptions options_;
  const TempDir dir_;
  std::deque<Member> members_;
};

}  // namespace escrow::launcher
