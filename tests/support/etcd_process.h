#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tools/launcher/etcd.h"

namespace escrow::testing {

using launcher::EtcdOptions;

// An etcd that starts soon and does not sync. A failed test prints its log.
class EtcdProcess : public launcher::Etcd {
 public:
  explicit EtcdProcess(EtcdOptions options = {});
  ~EtcdProcess();

  // For Restore(). Throws if it fails.
  void Snapshot(const std::filesystem::path& file) const;
  // Runs etcdctl against it.
  ProcessResult Ctl(const std::vector<std::string>& args, std::string input = "") const;
};

}  // namespace escrow::testing
