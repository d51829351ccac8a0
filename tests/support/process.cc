#include "tests/support/process.h"

#include <filesystem>
#include <utility>

#include "gtest/gtest.h"

namespace escrow::testing {

std::string BinaryPath(std::string_view name) {
  namespace fs = std::filesystem;
  const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path() / name;
  if (fs::is_regular_file(beside)) return beside;
  const fs::path built = fs::path(ESCROW_BINARY_DIR) / name;
  return fs::exists(built) ? built.string() : std::string(name);
}

std::string SourcePath(std::string_view name) {
  return std::string(ESCROW_SOURCE_DIR "/").append(name);
}

void ExpectNoSanitizerReport(const std::string& program, const std::string& err) {
  if (err.find("Sanitizer:") != std::string::npos ||
      err.find(": runtime error: ") != std::string::npos) {
    ADD_FAILURE() << "A sanitizer found a fault in " << program << ":\n" << err;
  }
}

Process::~Process() {
  launcher::Process::Wait({});
  ExpectNoSanitizerReport(name(), err());
}

int Process::Wait(std::chrono::milliseconds timeout) const {
  EXPECT_TRUE(EndsWithin(timeout)) << name() << " did not end in time. It wrote:\n"
                                   << out() << err();
  return launcher::Process::Wait({});
}

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result) {
  return stream << "exit code " << result.exit_code << "\nstdout:\n"
                << result.out << "stderr:\n"
                << result.err;
}

ProcessResult RunProcess(std::vector<std::string> args, const ProcessOptions& options) {
  const Process process(std::move(args), options);
  const int exit_code = process.Wait();
  return {.exit_code = exit_code, .out = process.out(), .err = process.err()};
}

}  // namespace escrow::testing
