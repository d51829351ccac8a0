#include <fcntl.h>
#include <unistd.h>

#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/key.h"
#include "tools/escrowctl/nouns.h"

namespace escrow::ctl {
namespace {

constexpr const char* kProgramNotes = R"(
--broker, --json and --timeout may stand anywhere on the line. Each command has its own --help.

Exit codes: 0 done, 1 refused or not found, 2 bad usage, 3 broker unreachable.

Examples:
  escrowctl status
  escrowctl send orders 'order 17 placed'
  escrowctl receive orders --group billing
  escrowctl txn list --older-than 1m
  escrowctl txn find order-17
  escrowctl --broker broker.example:8081 --json group list)";

absl::Status RunCommandLine(int argc, const char* const* argv) {
  // One of gRPC's descriptors would take its number, and swallow the output.
  if (::fcntl(STDOUT_FILENO, F_GETFD) < 0) return BadUsage("standard output is closed.");

  ClientOptions connection;
  bool json = false;
  Command program("escrowctl", "Inspect and operate an Escrow broker.", kProgramNotes);
  program
      .Text("--broker", connection.address,
            "The broker's address, or those of a cluster's nodes with commas between")
      .Named("HOST:PORT")
      .FromEnvironment("ESCROW_BROKER");
  program.Switch("--json", json, "Print JSON for scripts, in place of tables");
  program.Duration("--timeout", connection.timeout, "How long to wait for each reply",
                   std::chrono::milliseconds(1), std::chrono::hours(24));
  for (const auto add_noun : {AddTxn, AddTopic, AddGroup, AddSend, AddReceive, AddRecall, AddDlq,
                              AddProducer, AddXa, AddRelay, AddStatus, AddCluster, AddTop, AddAudit,
                              AddConsole, AddPause, AddBackup, AddLog, AddCompletion})
    add_noun(program);
  AddAccess(program, connection.credentials);

  ESCROW_ASSIGN_OR_RETURN(const Action action, program.Parse(argc, argv));
  if (!action) return absl::OkStatus();
  Context context{.client = Client(connection), .output = Output(json)};
  return action(context);
}

}  // namespace
}  // namespace escrow::ctl

int main(int argc, char** argv) {
  const absl::Status status = escrow::ctl::RunCommandLine(argc, argv);
  if (!status.ok()) escrow::ctl::Remark(absl::StrCat("escrowctl: ", status.message()));
  return escrow::ctl::ExitCode(status);
}
