// One process is frozen in the middle of its business transaction, and a second one is asked.
#include <algorithm>
#include <csignal>
#include <fstream>

#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

class PauseTest : public DatabaseTest {
 protected:
  void Start(const std::string& mode, const std::string& pause_point) {
    colleague.emplace(Command(mode, "colleague", database));
    ASSERT_TRUE(colleague->WaitForOutput("ready")) << colleague->err();
    StartOwner(mode, pause_point);
  }

  void StartOwner(const std::string& mode, const std::string& pause_point) {
    owner.emplace(Command(mode, pause_point, database));
    ASSERT_TRUE(WaitUntil([&] { return !owner->running() || OwnerIsFrozen(); }));
    ASSERT_TRUE(owner->running()) << owner->err();
    id = owner->out().substr(0, owner->out().find('\n'));
  }

  std::vector<std::string> Command(const std::string& mode, const std::string& role,
                                   const TestDatabase& on) const {
    return {BinaryPath("guard-service"), broker.address(), on.url(), mode, role};
  }

  bool OwnerIsFrozen() const {
    std::string stat;
    std::getline(std::ifstream("/proc/" + std::to_string(owner->pid()) + "/stat"), stat);
    return stat.find(") T ") != std::string::npos;
  }

  // The owner is asked first, and each further request moves on to the next producer.
  void AskColleague() const {
    const auto to_colleague = [](const v1::TransactionEvent& event) {
      return event.kind() == v1::TransactionEvent::CHECKED && event.by() == "colleague";
    };
    v1::CheckNowRequest request;
    request.set_id(id);
    ASSERT_TRUE(WaitUntil([&] {
      if (std::ranges::any_of(Show(id).history(), to_colleague)) return true;
      // It is refused if the colleague has decided meanwhile.
      TryAsk(v1::Command::kCheckNow, request).IgnoreError();
      return false;
    }));
  }

  void ExpectRowAndMessage() const {
    EXPECT_THAT(Orders(), ElementsAre(id));
    EXPECT_THAT(Bodies(), ElementsAre(id));
  }

  void ExpectNeither() const {
    EXPECT_THAT(Orders(), IsEmpty());
    EXPECT_THAT(Bodies(), IsEmpty());
    EXPECT_EQ(Undecided(), 0);
  }

  int Resume() const {
    owner->Signal(SIGCONT);
    return owner->Wait();
  }

  std::optional<Process> colleague;
  std::optional<Process> owner;
  std::string id;
};

TEST_P(PauseTest, BeforePrepareThereIsNothingToCheckAndTheOwnerGoesOn) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "before-prepare"));
  v1::CheckNowRequest request;
  request.set_id(id);
  EXPECT_THAT(TryAsk(v1::Command::kCheckNow, request),
              FailsAs(ErrorKind::kTransactionNotFound, ""));
  ExpectNeither();
  EXPECT_EQ(Resume(), 0) << owner->err();
  ExpectRowAndMessage();
}

TEST_P(PauseTest, DeathBeforePrepareLeavesNeither) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "before-prepare"));
  owner.reset();
  ExpectNeither();
}

TEST_P(PauseTest, ACheckAfterPrepareWaitsForTheOwner) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "after-prepare"));
  AskColleague();
  ASSERT_TRUE(WaitForUnknown(id, "may still be open"));
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_EQ(Resume(), 0) << owner->err();
  ExpectRowAndMessage();
}

TEST_P(PauseTest, DeathAfterPrepareIsRolledBackUnasked) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "after-prepare"));
  owner.reset();
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_ROLLED_BACK));
  ExpectNeither();
}

TEST_P(PauseTest, ACheckAfterCommitDeliversAndTheOwnerAgrees) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "after-commit"));
  AskColleague();
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_COMMITTED));
  ExpectRowAndMessage();
  EXPECT_EQ(Resume(), 0) << owner->err();
  ExpectRowAndMessage();
}

TEST_P(PauseTest, DeathAfterCommitIsDeliveredUnasked) {
  ASSERT_NO_FATAL_FAILURE(Start("guard", "after-commit"));
  owner.reset();
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_COMMITTED));
  ExpectRowAndMessage();
}

TEST_P(PauseTest, TheNaiveCallbackLosesTheMessage) {
  ASSERT_NO_FATAL_FAILURE(Start("naive", "after-prepare"));
  AskColleague();
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_ROLLED_BACK));
  EXPECT_EQ(Resume(), 1);
  EXPECT_THAT(Orders(), ElementsAre(id));
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_P(PauseTest, AColleagueOnTheWrongDatabaseIsNotAsked) {
  const TestDatabase other(GetParam());
  const Process stranger(Command("guard", "colleague", other));
  ASSERT_TRUE(stranger.WaitForOutput("ready")) << stranger.err();
  ASSERT_NO_FATAL_FAILURE(StartOwner("guard", "after-commit"));
  owner.reset();
  ASSERT_TRUE(WaitUntil(
      [&] { return Show(id).transaction().wait_reason() == v1::WAIT_REASON_NO_CHECKER; }));
  EXPECT_EQ(Show(id).transaction().checks(), 0);
  EXPECT_THAT(Bodies(), IsEmpty());

  colleague.emplace(Command("guard", "colleague", database));
  ASSERT_TRUE(WaitForState(id, v1::TRANSACTION_STATE_COMMITTED));
  ExpectRowAndMessage();
}

TEST_P(PauseTest, TheBenchmarkSeesADeadProducersTransactionsSettle) {
  const ProcessResult result =
      RunProcess({BinaryPath("escrow-bench"), "failover", "--json", "--rounds", "2",
                  "--transactions", "3", "--database", database.url()});
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, HasSubstr(R"("settled": 8,)"));
  EXPECT_EQ(database.Query("SELECT id FROM escrow_bench_guard WHERE id NOT LIKE '#%'").size(), 6);
}

ESCROW_TEST_ON_EACH_DATABASE(PauseTest);

}  // namespace
}  // namespace escrow::testing
