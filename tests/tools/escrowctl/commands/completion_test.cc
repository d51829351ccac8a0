// The completion scripts, in the shells that they are for.
#include "tests/tools/escrowctl/ctl_fixture.h"
#include "tests/tools/escrowctl/terminal.h"

namespace escrow::testing {
namespace {

// Types each line with a tab into a real shell, whose `escrowctl` is a function that echoes.
void ExpectCompletions(const std::string& shell, Args command, const std::string& setup) {
  const TempDir home;
  WriteFile(home.path() / "script", RunProcess({BinaryPath("escrowctl"), "completion", shell}).out);
  WriteFile(home.path() / "stuck.csv", "");
  command.insert(command.begin(), {"env", "-C", home.path(), "HOME=" + home.path().string()});
  const Terminal terminal(command);
  terminal.Type(setup + "; source ./script; printf 'set%s\\n' up\n");
  ASSERT_TRUE(terminal.WaitFor("setup")) << terminal.output();

  const std::vector<std::pair<std::string, std::string>> cases = {
      {"prod\t", "producer"},
      {"--json txn rol\t--dry\t", "--json txn rollback --dry-run"},
      {"txn list --state pa\t--bro\t", "txn list --state parked --broker"},
      {"txn list --state=pe\t", "txn list --state=pending"},
      {"txn commit -f stu\t", "txn commit -f stuck.csv"},
      {"backup stu\t", "backup stuck.csv"},
      {"topic show stu\t", "topic show stu"}};
  for (const auto& [typed, completed] : cases) {
    terminal.Type("escrowctl " + typed + "\n");
    ASSERT_TRUE(terminal.WaitFor("<" + completed + ">")) << terminal.output();
  }
}

TEST(EscrowctlCompletion, WorksInBash) {
  ExpectCompletions("bash", {"bash", "--norc"}, R"(escrowctl() { echo "<$*>"; })");
}

TEST(EscrowctlCompletion, WorksInZsh) {
  ExpectCompletions("zsh", {"zsh", "-f"},
                    R"(escrowctl() { echo "<$*>"; }; autoload compinit; compinit -uD)");
}

TEST(EscrowctlCompletion, WorksInFish) {
  ExpectCompletions("fish", {"fish", "--no-config"}, R"(function escrowctl; echo "<$argv>"; end)");
}

}  // namespace
}  // namespace escrow::testing
