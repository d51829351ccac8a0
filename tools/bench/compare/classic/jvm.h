// A Java program that runs on RocketMQ's jars.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "tools/launcher/process.h"

namespace escrow::bench {

// It writes only in `home`, takes no variable of this process but PATH, and looks up no host name
// on the network. It is killed when this object or the calling process goes away.
class Jvm {
 public:
  // `arguments` are the JVM's further options, then the program, then its arguments.
  Jvm(const std::string& jars, const std::filesystem::path& home,
      const launcher::Command& arguments);

  // Fails with the end of its output if it ends, or if the time runs out first.
  absl::Status Await(const std::function<bool()>& condition,
                     std::chrono::milliseconds timeout) const;
  // Waits until it has compiled the code that has become hot.
  void AwaitCompilers(std::chrono::milliseconds at_most) const;
  std::string out() const { return process_.out(); }

 private:
  launcher::Process process_;
};

}  // namespace escrow::bench
