// The bank example, with its payers, its payees and the broker killed at random.
#include <algorithm>
#include <array>
#include <random>

#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

// The parameter is the paying bank's database. The other bank has the next kind.
class BankTest : public DatabaseTest {
 protected:
  BankTest() {
    broker.Kill();
    broker.Start({"--check-after", "200ms", "--check-interval", "50ms"});
    for (const TestDatabase* bank : {&database, &other_bank}) {
      const ProcessResult opened = RunProcess({BinaryPath("bank"), "open", bank->url()});
      EXPECT_EQ(opened.exit_code, 0) << opened;
    }
  }

  void Restart(std::size_t teller) {
    const bool pays = teller < kPayers;
    tellers.at(teller).emplace(
        std::vector<std::string>{BinaryPath("bank"), pays ? "pay" : "receive",
                                 (pays ? database : other_bank).url(), broker.address()});
  }

  static int Number(const TestDatabase& bank, const std::string& sql) {
    return std::stoi(bank.Query(sql).at(0));
  }
  int Paid() const { return Number(database, "SELECT COUNT(*) FROM transfers"); }
  int Received() const { return Number(other_bank, "SELECT COUNT(*) FROM transfers"); }

  static constexpr std::size_t kPayers = 2;

  TestDatabase other_bank{static_cast<Dialect>((static_cast<int>(GetParam()) + 1) % 3)};
  std::array<std::optional<Process>, 4> tellers;
};

TEST_P(BankTest, TheBooksBalance) {
  const std::string total = "SELECT SUM(balance) FROM accounts";
  const int opening = Number(database, total) + Number(other_bank, total);
  const unsigned seed = std::random_device()();
  SCOPED_TRACE("seed " + std::to_string(seed));
  std::mt19937 random(seed);

  for (std::size_t teller = 0; teller < tellers.size(); ++teller) Restart(teller);
  std::vector<std::size_t> victims(4 * (tellers.size() + 1));
  for (std::size_t i = 0; i < victims.size(); ++i) victims[i] = i % (tellers.size() + 1);
  std::ranges::shuffle(victims, random);
  for (const std::size_t victim : victims) {
    const int paid = Paid() + std::uniform_int_distribution(1, 8)(random);
    const int received = Received() + 1;
    ASSERT_TRUE(WaitUntil([&] {
      // One that could not get at its SQLite file in time has ended.
      for (std::size_t teller = 0; teller < tellers.size(); ++teller) {
        if (!tellers.at(teller)->running()) Restart(teller);
      }
      return Paid() >= paid && Received() >= received;
    })) << tellers.front()->err()
        << tellers.back()->err();
    if (victim < tellers.size()) {
      Restart(victim);
    } else {
      broker.Kill();
      broker.Start();
    }
  }

  for (std::size_t teller = 0; teller < tellers.size(); ++teller) {
    teller < kPayers ? tellers.at(teller).reset() : Restart(teller);
  }
  Producer producer = NewProducer({.group = "paying-bank"});
  const Guard guard = NewGuard(producer);
  ASSERT_TRUE(WaitUntil([&] { return Undecided() == 0 && Received() == Paid(); }))
      << Paid() << " paid, " << Received() << " received";
  EXPECT_EQ(Number(database, total) + Number(other_bank, total), opening);
  const std::string ids = "SELECT id FROM transfers";
  EXPECT_THAT(other_bank.Query(ids), ::testing::UnorderedElementsAreArray(database.Query(ids)));
  const ProcessResult audit =
      RunProcess({BinaryPath("bank"), "audit", database.url(), other_bank.url()});
  EXPECT_EQ(audit.exit_code, 0) << audit;
}

ESCROW_TEST_ON_EACH_DATABASE(BankTest);

}  // namespace
}  // namespace escrow::testing
