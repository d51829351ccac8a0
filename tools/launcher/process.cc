#include "tools/launcher/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

namespace escrow::launcher {
namespace {

// Unlike a pipe, a file never makes the child wait for a reader.
Descriptor MemoryFile(std::string_view content = {}) {
  Descriptor file(OrThrow(::memfd_create("escrow-output", MFD_CLOEXEC), "memfd_create"));
  if (!content.empty()) OrThrow(::pwrite(file.get(), content.data(), content.size(), 0), "pwrite");
  OrThrow(::fcntl(file.get(), F_SETFL, O_APPEND), "fcntl");
  return file;
}

std::string ContentOf(const Descriptor& file) {
  struct stat status{};
  OrThrow(::fstat(file.get(), &status), "fstat");
  std::string content(status.st_size, '\0');
  content.resize(OrThrow(::pread(file.get(), content.data(), content.size(), 0), "pread"));
  return content;
}

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!name.starts_with("ESCROW_") && !additions.contains(name)) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Launch {
  std::vector<char*> args;
  std::vector<char*> environment;
  int in;
  int out;
  int err;
  bool own_process_group;
};

pid_t Spawn(const Launch& launch) {
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child != 0) return child;

  // Other threads may have held locks at the fork, so nothing below may allocate.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(127);
  if (launch.own_process_group) ::setpgid(0, 0);
  // An ignored signal would stay ignored in the new program.
  for (const int signal : {SIGINT, SIGPIPE, SIGTERM}) std::signal(signal, SIG_DFL);
  ::dup2(launch.in, STDIN_FILENO);
  ::dup2(launch.out, STDOUT_FILENO);
  ::dup2(launch.err, STDERR_FILENO);
  ::execvpe(launch.args[0], launch.args.data(), launch.environment.data());
  constexpr std::string_view kComplaint = "cannot run the program: is it built or installed?\n";
  std::ignore = ::write(STDERR_FILENO, kComplaint.data(), kComplaint.size());
  ::_exit(127);
}

// Leaves the child unreaped, so that its id cannot pass to a stranger who would get our signals.
int AwaitExit(pid_t child) {
  siginfo_t info{};
  while (::waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

}  // namespace

Process::Process(Command command, const ProcessOptions& options)
    : name_(command.at(0)), out_(MemoryFile()), err_(MemoryFile()) {
  const Descriptor in = MemoryFile(options.input);
  std::vector<std::string> environment = EnvironmentWith(options.environment);
  const Launch launch{.args = NullTerminated(command),
                      .environment = NullTerminated(environment),
                      .in = in.get(),
                      .out = out_.get(),
                      .err = err_.get(),
                      .own_process_group = options.own_process_group};

  // The child dies with the *thread* that forked it, so it gets one that lasts as long as it does.
  std::promise<pid_t> spawned;
  std::future<pid_t> pid = spawned.get_future();
  exit_code_ = std::async(std::launch::async, [&launch, spawned = std::move(spawned)]() mutable {
    const pid_t child = Spawn(launch);
    spawned.set_value(child);
    return child < 0 ? -1 : AwaitExit(child);
  });
  pid_ = OrThrow(pid.get(), "fork");
}

Process::~Process() {
  Signal(SIGKILL);
  exit_code_.wait();
  ::waitpid(pid_, nullptr, 0);
}

std::string Process::out() const { return ContentOf(out_); }

std::string Process::err() const { return ContentOf(err_); }

void Process::Signal(int signal) const { ::kill(pid_, signal); }

bool Process::EndsWithin(std::chrono::milliseconds timeout) const {
  return exit_code_.wait_for(timeout) == std::future_status::ready;
}

int Process::Wait(std::chrono::milliseconds timeout) const {
  if (!EndsWithin(timeout)) Signal(SIGKILL);
  return exit_code_.get();
}

bool Process::WaitForOutput(std::string_view text, std::chrono::milliseconds timeout) const {
  const auto written = [&] { return out().find(text) != std::string::npos; };
  return WaitUntil([&] { return !running() || written(); }, timeout) && written();
}

std::string Tail(const std::string& output) {
  constexpr std::size_t kMostBytes = 2000;
  if (output.size() <= kMostBytes) return output;
  const std::string tail = output.substr(output.size() - kMostBytes);
  return tail.substr(tail.find('\n') + 1);
}

}  // namespace escrow::launcher
