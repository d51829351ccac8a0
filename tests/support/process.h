// Real programs, run from tests.
#pragma once

#include <chrono>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/loopback.h"
#include "tests/support/wait.h"
#include "tools/launcher/process.h"

namespace escrow::testing {

// The path of one of this build's programs, such as "escrowctl". A program that has been copied
// elsewhere finds the others beside itself, or else on the PATH.
std::string BinaryPath(std::string_view name);

// The path of a file of the project, such as "tools/quickstart.sh".
std::string SourcePath(std::string_view name);

using launcher::ProcessOptions;

// Fails the test if `err`, the standard error of `program`, has a sanitizer's report.
void ExpectNoSanitizerReport(const std::string& program, const std::string& err);

// A sanitizer report in its standard error fails the test.
class Process : public launcher::Process {
 public:
  using launcher::Process::Process;
  ~Process();

  // If the time runs out, this fails the test too.
  int Wait(std::chrono::milliseconds timeout = kPatience) const;
};

struct ProcessResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);

// Runs a program to its end. (Inside a test, the name `Run` is taken by GoogleTest.)
ProcessResult RunProcess(std::vector<std::string> args, const ProcessOptions& options = {});

}  // namespace escrow::testing
