// escrowctl console: serves the web console until it is told to stop.
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/console/broker_calls.h"
#include "tools/escrowctl/console/site.h"

namespace escrow::ctl {
namespace {

constexpr const char* kConsoleNotes = R"(
It listens on 127.0.0.1 alone, and prints a link that lets one browser in, within ten minutes. Press
Enter for another link, and Ctrl-C to stop. What is done on the page is recorded under your name.

Examples:
  escrowctl console
  escrowctl --broker broker.example:8081 console --read-only
  ssh -t -L 8090:127.0.0.1:8090 broker.example escrowctl console --port 8090)";

struct ConsoleArgs {
  std::uint64_t port = 0;
  bool read_only = false;
};

// Gives a descriptor that becomes readable at Ctrl-C. Threads that start later inherit the mask.
int WatchForStop() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return ::signalfd(-1, &signals, SFD_CLOEXEC);
}

// Waits for a line on standard input, and gives false if `stop` comes first.
bool AwaitEnter(int stop) {
  std::array<pollfd, 2> watched = {
      {{.fd = stop, .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}}};
  for (char typed = 0; typed != '\n';) {
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return false;
    if (::read(STDIN_FILENO, &typed, 1) <= 0) watched[1].fd = -1;
  }
  return true;
}

absl::Status PrintLinks(const Output& output, Site& site, int stop) {
  do {
    const std::string link = site.NewLink();
    ESCROW_RETURN_IF_ERROR(output.Print({{"url", link}}, Report().Line(link)));
  } while (AwaitEnter(stop));
  return absl::OkStatus();
}

absl::Status ServeConsole(Context& context, const ConsoleArgs& args) {
  if (args.port > UINT16_MAX) return BadUsage("--port takes 1 to 65535, or 0 for any free port.");
  // As a background job, reading the terminal then fails, where it would suspend the console.
  std::signal(SIGTTIN, SIG_IGN);
  const int stop = WatchForStop();
  if (stop < 0) return Refused("cannot watch for signals. Raise the limit on open files.");
  const absl::Cleanup close_stop = [stop] { ::close(stop); };

  // A broker that is down may come back, and the page says so meanwhile. A wrong flag stays wrong.
  absl::Status reached = context.client.Call(&Admin::GetStatus, v1::GetStatusRequest()).status();
  if (absl::IsInvalidArgument(reached)) return reached;
  if (!reached.ok()) PrintNotice(absl::StrCat("escrowctl: ", reached.message()));

  HttpServer server(ProtectiveHeaders());
  ESCROW_ASSIGN_OR_RETURN(const int port, server.Bind(static_cast<int>(args.port)));
  BrokerCalls calls(context.client, args.read_only);
  Site site(port, std::bind_front(&BrokerCalls::Answer, &calls));
  server.Start(std::bind_front(&Site::Answer, &site));
  const absl::Cleanup stop_server = [&server] { server.Stop(); };
  PrintNotice("Open this link in a browser. It works once: Enter gives another, and Ctrl-C stops.");
  return PrintLinks(context.output, site, stop);
}

}  // namespace

void AddConsole(Command& program) {
  Command& verb = program.Add("console", "Serve a web console on this machine", kConsoleNotes);
  ConsoleArgs& args = verb.Runs(ServeConsole);
  verb.Number("--port", args.port, "The port of 127.0.0.1 to listen on; 0 takes any free one");
  verb.Switch("--read-only", args.read_only, "Refuse every action that changes something");
}

}  // namespace escrow::ctl
