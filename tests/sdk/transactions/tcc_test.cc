#include "escrow/tcc.h"

#include "escrow/tcc_participant.h"
#include "tests/sdk/transactions/fixture.h"
#include "tests/support/database_server.h"

namespace escrow::testing {
namespace {

class TccTest : public WholeTest {
 protected:
  void SetUp() override {
    ASSERT_THAT(inbox.CreateTable(*db), Succeeds());
    database.Query("CREATE TABLE steps (name TEXT)");
  }
  Inbox::Work Step(const std::string& name) const {
    return [this, name] { return db->Execute("INSERT INTO steps VALUES (?)", {name}).status(); };
  }
  absl::Status Reserve(const std::string& branch) const {
    return participant.Try(*db, branch, Step("try")).status;
  }
  // Delivers each confirm or cancel twice, and gives the steps that have taken effect.
  std::vector<std::string> FinishAll() {
    EXPECT_TRUE(WaitUntil([&] { return Bodies().size() == 2; }));
    endings = NewConsumer().Read("orders").value().deliveries;
    for (const bool repeated : {false, true}) {
      for (const Delivery& ending : endings) {
        const Outcome outcome = participant.Finish(*db, ending, {Step("confirm"), Step("cancel")});
        EXPECT_THAT(outcome.status, Succeeds());
        EXPECT_EQ(outcome.repeated, repeated);
      }
    }
    return database.Query("SELECT name FROM steps ORDER BY rowid");
  }

  TestDatabase database{Dialect::kSqlite};
  std::unique_ptr<Database> db = database.Connect();
  Inbox inbox{{.group = "billing"}};
  TccParticipant participant{inbox};
  std::vector<Delivery> endings;
};

TEST_F(TccTest, RepeatedTriesAndConfirmsTakeEffectOnce) {
  Tcc trip(producer);
  const auto twice = [&](const std::string& branch) {
    EXPECT_THAT(Reserve(branch), Succeeds());
    return Reserve(branch);
  };
  for (const char* part : {"flight", "hotel"})
    ASSERT_THAT(trip.Try(Order(part), twice), Succeeds());
  EXPECT_TRUE(trip.Confirm().value().placements.at(1).dropped);
  EXPECT_THAT(FinishAll(), ElementsAre("try", "try", "confirm", "confirm"));
}

TEST_F(TccTest, OncePreparedItOutlivesItsObjectAndTheHandleDecides) {
  const auto reserve = [&](const std::string& branch) { return Reserve(branch); };
  absl::StatusOr<Prepared> prepared = [&] {
    Tcc trip(producer);
    for (const char* part : {"flight", "hotel"})
      EXPECT_THAT(trip.Try(Order(part), reserve), Succeeds());
    return trip.Prepare();
  }();
  ASSERT_THAT(prepared, Succeeds());
  EXPECT_THAT(Bodies(), IsEmpty());
  ASSERT_THAT(prepared->Commit(), Succeeds());
  EXPECT_THAT(FinishAll(), ElementsAre("try", "try", "confirm", "confirm"));
}

TEST_F(TccTest, AFailedTryCancelsAllAndCannotBeConfirmed) {
  Tcc trip(producer);
  ASSERT_THAT(trip.Try(Order("flight"), [&](const std::string& branch) { return Reserve(branch); }),
              Succeeds());
  EXPECT_FALSE(
      trip.Try(Order("hotel"), [](const std::string&) { return absl::NotFoundError("full"); })
          .ok());
  EXPECT_THAT(trip.Confirm(), FailsAs(ErrorKind::kOther, "full"));
  EXPECT_THAT(FinishAll(), ElementsAre("try", "cancel"));
}

TEST_F(TccTest, AKilledInitiatorCancelsAllAndALateTryIsRefused) {
  KillWorkerOnceItHangs("tcc");
  EXPECT_THAT(FinishAll(), IsEmpty());
  for (const Delivery& cancel : endings) {
    EXPECT_THAT(Reserve(cancel.properties().at(kTccBranchProperty)),
                FailsAs(ErrorKind::kTooLate, "cancelled"));
  }
  EXPECT_THAT(database.Query("SELECT name FROM steps"), IsEmpty());
}

}  // namespace
}  // namespace escrow::testing
