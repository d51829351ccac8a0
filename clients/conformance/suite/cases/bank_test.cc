// Any language's payer with any language's receiver, while both and the broker are killed.
#include <csignal>
#include <random>

#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

// One side of the bank example. Like a supervisor, this starts it again if it has given up.
class Teller {
 public:
  Teller(const std::string& command, const char* verb, const testing::TestDatabase& bank,
         const std::string& broker)
      : command_({"sh", "-c", "exec " + command + R"( "$@")", "bank", verb,
                  testing::PortableUrl(bank.url()), broker}) {}
  ~Teller() {
    Kill();
    if (::testing::Test::HasFailure() || std::uncaught_exceptions() > 0) std::cout << log_;
  }

  void KeepRunning() {
    if (process_ && process_->running()) return;
    Kill();
    process_.emplace(command_, testing::ProcessOptions{.own_process_group = true});
  }

  void Kill() {
    if (!process_) return;
    ::kill(-process_->pid(), SIGKILL);
    log_ = launcher::Tail(log_ + process_->err());
    process_.reset();
  }

 private:
  const Texts command_;
  std::optional<testing::Process> process_;
  std::string log_;
};

using BankTest = Conformance;

TEST_F(BankTest, TheBooksBalance) {
  topic = "transfers";
  group = "paying-bank";
  const testing::TestDatabase other_bank(Dialect::kPostgres);
  const std::unique_ptr<Database> other = other_bank.Connect();
  const std::string bank = testing::BinaryPath("bank");
  for (const std::string& url : {database->url(), other_bank.url()}) {
    const testing::ProcessResult opened = testing::RunProcess({bank, "open", url});
    ASSERT_EQ(opened.exit_code, 0) << opened;
  }
  const std::string count = "SELECT COUNT(*) FROM transfers";
  const auto received = [&] { return std::stoll(*other->Execute(count).value().rows[0][0]); };
  Teller payer(settings.payer, "pay", *database, broker().address());
  Teller receiver(settings.receiver, "receive", other_bank, broker().address());
  std::random_device random;
  const auto do_business = [&](bool with_broker) {
    const std::int64_t to_pay = Number(count) + 5 + (random() % 10);
    const std::int64_t to_receive = received() + (with_broker ? 5 : 0);
    Await(with_broker ? "money to move" : "payments while the broker is down", [&] {
      payer.KeepRunning();
      if (with_broker) receiver.KeepRunning();
      return Number(count) >= to_pay && received() >= to_receive;
    });
  };

  for (Teller* victim : {&payer, &receiver}) {
    do_business(/*with_broker=*/true);
    victim->Kill();
    do_business(/*with_broker=*/true);
    broker().Kill();
    do_business(/*with_broker=*/false);
    victim->Kill();
    do_business(/*with_broker=*/false);
    RestartBroker();
  }
  do_business(/*with_broker=*/true);

  // A guard that pays nothing settles what the last payer leaves.
  payer.Kill();
  Await("the payer's sessions to end", [&] {
    return Number(
               "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() "
               "AND backend_type = 'client backend'") == 1;
  });
  Open({}, Peer());
  const auto sent = static_cast<std::int64_t>(DeliveredAfterChecks().size());
  EXPECT_EQ(sent, Number(count));
  Await("the receiver to catch up", [&] {
    receiver.KeepRunning();
    return inspector->Group("receiving-bank", topic).lag() == 0;
  });
  const std::string books = "SELECT id || ' ' || abs(amount) FROM transfers ORDER BY 1";
  EXPECT_EQ(other_bank.Query(books), Query(books));
  const testing::ProcessResult audit =
      testing::RunProcess({bank, "audit", database->url(), other_bank.url()});
  EXPECT_EQ(audit.exit_code, 0) << audit;
}

}  // namespace
}  // namespace escrow::conformance
