#include "tools/bench/compare/classic/jvm.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/temp_dir.h"

namespace escrow::bench {
namespace {

launcher::Command JavaCommand(const std::string& jars, const std::string& home,
                              const launcher::Command& arguments) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  launcher::WriteFile(home + "/hosts", absl::StrCat("127.0.0.1 localhost ", host.data(), "\n"));
  const char* search_path = std::getenv("PATH");
  launcher::Command command = {
      "env",
      "--chdir",
      home,
      "--ignore-environment",
      absl::StrCat("PATH=", search_path == nullptr ? "/usr/bin:/bin" : search_path),
      "LC_ALL=C.UTF-8",
      "java",
      "--class-path",
      std::filesystem::absolute(jars) / "*",
      "-XX:-UsePerfData",
      "-Duser.home=" + home,
      "-Djava.io.tmpdir=" + home,
      "-Djdk.net.hosts.file=hosts",
      "-Djava.net.preferIPv4Stack=true"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

// A thread's line has its name, such as "C2 CompilerThre", in brackets, and then its state.
bool IsCompiling(pid_t jvm) {
  std::error_code ignored;
  for (const auto& thread :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", jvm, "/task"), ignored)) {
    std::string line;
    std::getline(std::ifstream(thread.path() / "stat"), line);
    if (absl::StrContains(line, "CompilerThre) R")) return true;
  }
  return false;
}

}  // namespace

Jvm::Jvm(const std::string& jars, const std::filesystem::path& home,
         const launcher::Command& arguments)
    : process_(JavaCommand(jars, home, arguments), {.own_process_group = true}) {}

absl::Status Jvm::Await(const std::function<bool()>& condition,
                        std::chrono::milliseconds timeout) const {
  bool holds = false;
  std::ignore = launcher::WaitUntil(
      [&] {
        holds = condition();
        return holds || !process_.running() || WasInterrupted();
      },
      timeout);
  if (holds) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat(process_.running() ? "java took too long:\n" : "java has ended:\n",
                   launcher::Tail(process_.out()), launcher::Tail(process_.err())));
}

void Jvm::AwaitCompilers(std::chrono::milliseconds at_most) const {
  const auto deadline = std::chrono::steady_clock::now() + at_most;
  for (int idle_looks = 0; idle_looks < 3 && std::chrono::steady_clock::now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    idle_looks = IsCompiling(process_.pid()) ? 0 : idle_looks + 1;
  }
}

}  // namespace escrow::bench
