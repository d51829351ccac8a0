// A real etcd, from Debian's etcd-server.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/loopback.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {

struct EtcdOptions {
  std::size_t members = 1;
  // Where clients reach it. Its members talk over loopback.
  std::string host = "127.0.0.1";
  // A command that is given the command line of etcd or etcdctl, and ends by exec'ing it.
  std::vector<std::string> launcher;
  std::vector<std::string> flags;
  // With this, `flags` name the certificate.
  bool uses_tls = false;
};

// A failed test prints its log.
class EtcdProcess {
 public:
  // Returns once it serves, or throws.
  explicit EtcdProcess(EtcdOptions options = {});
  EtcdProcess(const EtcdProcess&) = delete;
  EtcdProcess& operator=(const EtcdProcess&) = delete;
  ~EtcdProcess();

  // Starts the members that are down, on the same ports and directories.
  void Start();
  void Kill(std::size_t member = 0);
  // For SIGSTOP and SIGCONT.
  void Signal(int signal, std::size_t member = 0) const;

  // Runs etcdctl against it.
  ProcessResult Ctl(const std::vector<std::string>& args, std::string input = "") const;
  // For --etcd.
  std::string endpoints() const;

 private:
  struct Member {
    ReservedPort client_port;
    ReservedPort peer_port;
    std::optional<Process> process;
  };

  std::string ClientUrl(const Member& member) const;
  std::vector<std::string> CommandOf(std::size_t member) const;

  const EtcdOptions options_;
  TempDir dir_;
  std::deque<Member> members_;
};

}  // namespace escrow::testing
