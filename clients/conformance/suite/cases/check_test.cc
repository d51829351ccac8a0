// How a guard answers for transactions whose owner is slow or dead.
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

// Answers with a plain SELECT, which cannot see a transaction that is still open.
class NaiveChecker {
 public:
  NaiveChecker(const std::string& broker, const std::string& group, const std::string& database_id,
               std::unique_ptr<Database> db)
      : db_(std::move(db)),
        session_({broker}, {.connect_timeout = testing::kPatience},
                 {.handshake = [=] { return Registration(group, database_id); },
                  .on_check = [this](const v1::Check& check) { Answer(check.id()); }}) {
    EXPECT_TRUE(session_.Connect().ok());
  }

 private:
  static sdk::Request Registration(const std::string& group, const std::string& database_id) {
    v1::RegisterRequest request;
    request.set_group(group);
    request.set_max_checks_in_flight(1);
    request.mutable_scope()->add_guards(database_id);
    return {v1::Command::kRegisterProducer, request};
  }

  void Answer(const std::string& id) {
    const SqlResult found = db_->Execute("SELECT 1 FROM escrow_guard WHERE id = ?", {id}).value();
    v1::AnswerRequest answer;
    answer.set_id(id);
    answer.set_outcome(found.rows.empty() ? v1::OUTCOME_ROLLBACK : v1::OUTCOME_COMMIT);
    session_.Submit({v1::Command::kAnswer, answer}).IgnoreError();
  }

  const std::unique_ptr<Database> db_;
  sdk::Session session_;
};

class CheckTest : public OnDatabase {
 protected:
  // The owner loses its stream just before its transaction commits, and another instance is asked.
  Texts RaceWithASlowTransaction(Instance& owner) {
    const bool has_proxy = dialect != Dialect::kSqlite;
    const Stalled slow = Stall(owner, has_proxy ? Step::kCommitSent : Step::kPrepared, "slow");
    owner.broker_link.Sever();
    // The stream's end brings the check. An earlier one would go to the owner, and prove nothing.
    AwaitAnswer(slow.id);
    (has_proxy ? owner.work_link : owner.broker_link).Heal();
    Await("the slow transaction's COMMIT", [&] { return HasOrder("slow"); });
    return DeliveredAfterChecks();
  }

  void KillAtEveryStep(Adapter& victim, Adapter& survivor) {
    Open({}, survivor);
    std::vector<std::pair<Step, std::string>> plan = {{Step::kDecided, "decided"},
                                                      {Step::kCommitted, "committed"},
                                                      {Step::kPrepared, "prepared"}};
    Texts committed = {"committed", "decided"};
    if (dialect != Dialect::kSqlite) {
      plan.insert(plan.end(), {{Step::kWork, "working"},
                               {Step::kPrepareSent, "preparing"},
                               {Step::kCommitSent, "commit lost"},
                               {Step::kCommitSent, "late commit"}});
      committed.emplace_back("late commit");
    }
    std::vector<Instance*> owners(plan.size());
    for (Instance*& owner : owners) owner = &Open({}, victim);
    std::string last_id;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      last_id = Stall(*owners[i], plan[i].first, plan[i].second).id;
    }

    victim.Kill();
    for (Instance* owner : owners) {
      owner->broker_link.Sever();
      if (owner != owners.back()) owner->work_link.Sever();
    }
    // The last one's COMMIT reaches the database only after a check has begun.
    Await("a check when the stream ends",
          [&] { return inspector->Show(last_id).transaction().checks() > 0; });
    owners.back()->work_link.Heal();
    EXPECT_THAT(DeliveredAfterChecks(), UnorderedElementsAreArray(committed));
    EXPECT_EQ(Orders(), committed);
  }
};

using NaiveCheckerTest = CheckTest;

TEST_P(CheckTest, WaitsForThePeersSlowTransaction) {
  Open(GuardWith({{"lock_timeout_ms", 100}}));
  EXPECT_THAT(RaceWithASlowTransaction(Open({}, Peer())), ElementsAre("slow"));
}

TEST_P(CheckTest, MakesThePeerWaitForItsSlowTransaction) {
  Open(GuardWith({{"lock_timeout_ms", 100}}), Peer());
  EXPECT_THAT(RaceWithASlowTransaction(Open()), ElementsAre("slow"));
}

TEST_P(NaiveCheckerTest, LosesTheSlowTransactionsMessage) {
  Instance& owner = Open();
  const NaiveChecker naive(broker().address(), group, DatabaseId(), database->Connect());
  EXPECT_THAT(RaceWithASlowTransaction(owner), IsEmpty());
  EXPECT_THAT(Orders(), ElementsAre("slow"));
}

TEST_P(CheckTest, AnswersForAPeerThatIsKilledAtEveryStep) { KillAtEveryStep(Peer(), Subject()); }

TEST_P(CheckTest, IsKilledAtEveryStepAndThePeerAnswers) { KillAtEveryStep(Subject(), Peer()); }

TEST_P(CheckTest, AnswersOnlyForItsOwnDatabase) {
  Open();
  const std::string foreign = inspector->Prepare(MessageOf(Order("foreign")), group, "another");
  const std::string unguarded = inspector->Prepare(MessageOf(Order("unguarded")), group, "");
  for (const std::string& id : {foreign, unguarded}) inspector->CheckNow(id);
  const std::string committed = LeaveHalf("a", /*committed=*/true);
  const std::string rolled_back = LeaveHalf("b", /*committed=*/false);

  EXPECT_EQ(Check(committed), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_EQ(Check(rolled_back), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_THAT(inspector->Undecided(topic), UnorderedElementsAre(foreign, unguarded));
  EXPECT_THAT(Query("SELECT id FROM escrow_guard WHERE id NOT LIKE '#%'"), ElementsAre(committed));
}

TEST_P(CheckTest, SaysUnknownWhileAMissingIdProvesNothing) {
  Open();
  const std::string set_pruned = "UPDATE escrow_guard SET at_ms = ? WHERE id = '#pruned'";
  Query(set_pruned, {absl::StrCat(NowMs() + kHourMs)});
  EXPECT_EQ(Check(LeaveHalf("pruned", /*committed=*/false)), v1::TRANSACTION_STATE_PENDING);
  EXPECT_EQ(Check(LeaveHalf("a", /*committed=*/true)), v1::TRANSACTION_STATE_COMMITTED);
  Query(set_pruned, {"0"});
  EXPECT_THAT(Delivered(), ElementsAre("a"));

  // As if the guard's connections now led to another database.
  const std::string note = "#database " + DatabaseId();
  const std::string rename = "UPDATE escrow_guard SET id = ? WHERE id = ?";
  const std::string id = LeaveHalf("elsewhere", /*committed=*/false);
  Query(rename, {"#database another", note});
  EXPECT_EQ(Check(id), v1::TRANSACTION_STATE_PENDING);
  Query(rename, {note, "#database another"});
  EXPECT_THAT(Delivered(), ElementsAre("a"));
}

using HorizonTest = Conformance;

TEST_F(HorizonTest, ACheckOfAnOlderHalfIsUnknown) {
  Open(GuardWith({{"horizon_ms", 1000}}));
  const std::string id = LeaveHalf("old", /*committed=*/false);
  const std::int64_t prepared_ms = NowMs();
  Await("the horizon to pass", [&] { return NowMs() > prepared_ms + 1000; });
  EXPECT_EQ(Check(id), v1::TRANSACTION_STATE_PENDING);
}

ESCROW_CONFORM_ON_EACH_DATABASE(CheckTest);
ESCROW_CONFORM_ON(NaiveCheckerTest, Dialect::kPostgres);

}  // namespace
}  // namespace escrow::conformance
