#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"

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
  escrowctl trace order-17
  escrowctl --broker broker.example:8081 --json group list)";

void AddCredentialFlags(Command& program, ConnectionOptions& credentials) {
  const auto add = [&](const char* flag, std::string& target, const char* placeholder,
                       const char* variable, const char* help) {
    program.Text(flag, target, help).Named(placeholder).FromEnvironment(variable);
  };
  add("--access-key", credentials.access_key, "NAME", "ESCROW_ACCESS_KEY",
      "The access key; its secret is in $ESCROW_SECRET or a file");
  add("--secret-file", credentials.secret_file, "FILE", "ESCROW_SECRET_FILE", "Holds that secret");
  // No flag takes it, since every user of the machine can read a command line.
  if (const char* secret = std::getenv("ESCROW_SECRET")) credentials.secret = secret;
  TlsOptions& tls = credentials.tls;
  program.Switch("--tls", tls.enabled, "Speak TLS; the next four imply it")
      .FromEnvironment("ESCROW_TLS");
  add("--tls-ca", tls.ca_file, "FILE", "ESCROW_TLS_CA", "Authorities to trust, not the system's");
  add("--tls-server-name", tls.server_name, "NAME", "ESCROW_TLS_SERVER_NAME",
      "The name to expect in the broker's certificate");
  add("--client-cert", tls.certificate_file, "FILE", "ESCROW_CLIENT_CERT", "For mutual TLS");
  add("--client-key", tls.key_file, "FILE", "ESCROW_CLIENT_KEY", "Its private key");
}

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
  AddCredentialFlags(program, connection.credentials);
  for (const auto add_noun :
       {AddTrace, AddTxn,      AddTopic, AddGroup,  AddSend,   AddReceive,    AddRecall,
        AddDlq,   AddProducer, AddXa,    AddRelay,  AddStatus, AddCluster,    AddTop,
        AddAudit, AddConsole,  AddPause, AddBackup, AddLog,    AddCompletion, AddKey})
    add_noun(program);

  ESCROW_ASSIGN_OR_RETURN(const Action action, program.Parse(argc, argv));
  if (!action) return absl::OkStatus();
  Context context{.client = Client(connection), .output = Output(json)};
  return action(context);
}

}  // namespace
}  // namespace escrow::ctl

int main(int argc, char** argv) {
  // gRPC's own log would repeat our errors, with the user's text unescaped.
  ::setenv("GRPC_VERBOSITY", "NONE", /*replace=*/1);
  const absl::Status status = escrow::ctl::RunCommandLine(argc, argv);
  if (!status.ok()) escrow::ctl::PrintNotice(absl::StrCat("escrowctl: ", status.message()));
  return escrow::ctl::ExitCode(status);
}
