#include "tools/launcher/sandbox.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace escrow::launcher {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kNobody = 65534;

void HandToNobody(const fs::path& path) {
  if (::geteuid() == 0) OrThrow(::chown(path.c_str(), kNobody, kNobody), "chown");
}

std::runtime_error FailureOf(const Command& command, const char* how, const Process& process) {
  const std::string& program = *std::ranges::find_if(
      command, [](const std::string& word) { return word.find('=') == std::string::npos; });
  return std::runtime_error(program + how + Tail(process.out()) + Tail(process.err()));
}

}  // namespace

Sandbox::Sandbox(const fs::path& parent, std::function<bool()> is_cancelled)
    : dir_(parent), is_cancelled_(std::move(is_cancelled)) {
  HandToNobody(path());
  if (::geteuid() == 0 && !Succeeds({"test", "-w", path()})) {
    throw std::runtime_error("under root it runs as the user nobody, who cannot reach " +
                             path().parent_path().string() + "; choose another directory");
  }
}

Sandbox::~Sandbox() {
  for (; !servers_.empty(); servers_.pop_back()) {
    servers_.back().process.Signal(servers_.back().stop_signal);
    servers_.back().process.Wait();
  }
}

void Sandbox::Write(const std::string& name, std::string_view content) const {
  WriteFile(path() / name, content);
  fs::permissions(path() / name, fs::perms::owner_read | fs::perms::owner_write);
  HandToNobody(path() / name);
}

std::string Sandbox::Run(const Command& command) const {
  const Process process(Confined(command, SIGKILL), {.own_process_group = true});
  if (RunToEnd(process) != 0) throw FailureOf(command, " failed:\n", process);
  return process.out();
}

bool Sandbox::Succeeds(const Command& command) const {
  return RunToEnd(Process(Confined(command, SIGKILL), {.own_process_group = true})) == 0;
}

void Sandbox::Serve(const Command& command, const std::function<bool()>& is_ready,
                    int stop_signal) {
  const Process& process =
      servers_.emplace_back(Confined(command, stop_signal), stop_signal).process;
  const auto has_failed = [&] { return !process.running() || is_cancelled_(); };
  if (!WaitUntil([&] { return has_failed() || is_ready(); }, 2 * kPatience) || has_failed()) {
    throw FailureOf(command, " did not start:\n", process);
  }
}

Command Sandbox::Confined(const Command& command, int stop_signal) const {
  // A change of user clears the signal that ends it with the caller, so setpriv sets that again.
  Command full = {"env",     "--chdir",     path(),
                  "setpriv", "--pdeathsig", stop_signal == SIGQUIT ? "QUIT" : "KILL"};
  if (::geteuid() == 0) {
    const std::string nobody = std::to_string(kNobody);
    full.insert(full.end(), {"--reuid", nobody, "--regid", nobody, "--clear-groups"});
  }
  const char* search_path = std::getenv("PATH");
  full.insert(full.end(), {"env", "--ignore-environment", "HOME=" + path().string(),
                           std::string("PATH=") + (search_path ? search_path : "/usr/bin:/bin"),
                           "LC_ALL=C.UTF-8"});
  full.insert(full.end(), command.begin(), command.end());
  return full;
}

int Sandbox::RunToEnd(const Process& process) const {
  const auto has_ended = [&] {
    if (is_cancelled_()) ::kill(-process.pid(), SIGTERM);
    return !process.running();
  };
  // Long enough for pgbench's longest turn.
  std::ignore = WaitUntil(has_ended, 5 * kPatience);
  return process.Wait({});
}

std::string PostgresProgram(const std::string& name) {
  fs::path newest;
  std::error_code missing;
  for (const auto& version : fs::directory_iterator("/usr/lib/postgresql", missing)) {
    if (exists(version.path() / "bin/postgres")) newest = std::max(newest, version.path() / "bin");
  }
  return newest / name;
}

}  // namespace escrow::launcher
