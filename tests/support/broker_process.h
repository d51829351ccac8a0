#pragma once

#include <string>
#include <vector>

#include "tests/support/loopback.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"
#include "tools/launcher/broker.h"

namespace escrow::testing {

// This build's escrow-broker. A crash or a sanitizer report fails the test, and a failed test
// prints the broker's log.
class BrokerProcess : public launcher::Broker {
 public:
  // Starts it. A `wrapper` is a command that is given the broker's command line, and ends by
  // exec'ing it.
  explicit BrokerProcess(std::vector<std::string> flags = {},
                         std::vector<std::string> wrapper = {});
  // Stops it, and expects the exit code 0.
  ~BrokerProcess();

  // Ends it by SIGKILL.
  void Kill();
  // Ends it by SIGTERM, and gives its exit code.
  int Stop();
  // For a broker that is expected to end by itself. Gives its exit code.
  int Wait();

 protected:
  struct Unstarted {};
  // The test's messages call it by `title`.
  BrokerProcess(Unstarted, std::string title, std::vector<std::string> wrapper);

 private:
  const std::string title_;
};

}  // namespace escrow::testing
