// Runs a command, such as another language's tests, beside a new PostgreSQL and a new MariaDB.
#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <future>
#include <iostream>

#include "tests/support/database_server.h"

namespace escrow::testing {
namespace {

constexpr const char* kWithDatabasesUsage = R"(Usage: with-databases COMMAND...
Starts PostgreSQL and MariaDB, runs the command, and ends with its exit code.
TEST_POSTGRES_URL and TEST_MYSQL_URL name an empty database on each. Their user may do anything.
)";

std::atomic<pid_t> command_pid = 0;

int RunWithDatabases(char** command) {
  auto starting = std::async(std::launch::async, [] { return TestDatabase(Dialect::kMySql); });
  const TestDatabase postgres(Dialect::kPostgres);
  const TestDatabase mysql = starting.get();
  ::setenv("TEST_POSTGRES_URL", PortableUrl(postgres.url()).c_str(), 1);
  ::setenv("TEST_MYSQL_URL", mysql.url().c_str(), 1);

  pid_t child = 0;
  if (const int error = ::posix_spawnp(&child, command[0], nullptr, nullptr, command, environ)) {
    throw std::system_error(error, std::generic_category(), command[0]);
  }
  // This program outlasts the command, to remove the servers' files.
  command_pid = child;
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int received) { ::kill(command_pid, received); });
  }
  siginfo_t ended{};
  OrThrow(::waitid(P_PID, child, &ended, WEXITED | WNOWAIT), "waitid");
  return ended.si_code == CLD_EXITED ? ended.si_status : 128 + ended.si_status;
}

}  // namespace
}  // namespace escrow::testing

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << escrow::testing::kWithDatabasesUsage;
    return 2;
  }
  try {
    return escrow::testing::RunWithDatabases(argv + 1);
  } catch (const std::exception& error) {
    std::cerr << "with-databases: " << error.what() << '\n';
    return 1;
  }
}
