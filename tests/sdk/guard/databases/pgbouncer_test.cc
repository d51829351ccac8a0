// Behind a pooler that gives one server session to every client in turn.
#include "tests/support/pgbouncer.h"

#include "escrow/inbox.h"
#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

class PgBouncerTest : public DatabaseTest {
 protected:
  static std::unique_ptr<Database> Through(const PgBouncer& pooler) {
    return OpenDatabase(pooler.url()).value();
  }

  // What a stranger finds changed in the session.
  static std::string SessionSettings(const PgBouncer& pooler) {
    return ValueOf(*Through(pooler),
                   "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) "
                   "FROM pg_settings WHERE source = 'session'");
  }
};

TEST_P(PgBouncerTest, TheGuardAndTheInboxLeaveNoSettingBehind) {
  database.Query("ALTER DATABASE " + database.name() + " SET synchronous_commit = off");
  const PgBouncer pooler(database);
  const std::string before = SessionSettings(pooler);
  db = Through(pooler);
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer, {.connect = [&] { return OpenDatabase(pooler.url()); }});
  const Inbox inbox({.group = "billing"});
  ASSERT_THAT(inbox.CreateTable(*db), Succeeds());

  EXPECT_THAT(inbox.Run(guard, *db, Released("p-1", {}), Place(*db, "a"),
                        {.isolation = Isolation::kSerializable}),
              IsCommitted());
  CheckNow(LeaveUnsettled(guard, "b", /*commit=*/true));
  EXPECT_TRUE(WaitForBodies({"a", "b"}));
  EXPECT_THAT(guard.Prune(), Succeeds());
  EXPECT_THAT(inbox.Prune(*db), Succeeds());

  EXPECT_EQ(SessionSettings(pooler), before);
  EXPECT_EQ(ValueOf(*db, "SHOW lock_timeout"), "0");
  EXPECT_EQ(ValueOf(*db, "SHOW synchronous_commit"), "off");
}

TEST_P(PgBouncerTest, TheGuardPreparesNoStatement) {
  const PgBouncer pooler(database);
  db = Through(pooler);
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer);
  for (int i = 0; i < 8; ++i) {
    EXPECT_THAT(guard.Run(*db, Place(*db, std::to_string(i)), {.max_attempts = 1}), IsCommitted());
  }
  EXPECT_EQ(ValueOf(*Through(pooler), "SELECT count(*) FROM pg_prepared_statements"), "0");
}

TEST_P(PgBouncerTest, ACheckKeepsItsLockTimeoutWhenOthersResetTheSession) {
  const PgBouncer pooler(database);
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer, {.connect = [&] { return OpenDatabase(pooler.url()); },
                                    .lock_timeout = std::chrono::milliseconds(10)});
  ASSERT_THAT(Through(pooler)->Execute("DISCARD ALL"), Succeeds());
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const std::string id = guard.Join(*db, Place(*db, "a")).value().id();
  CheckNow(id);
  EXPECT_TRUE(WaitForUnknown(id, "lock timeout"));
  ASSERT_THAT(db->Commit(), Succeeds());
  EXPECT_TRUE(WaitForBodies({"a"}));
}

TEST_P(PgBouncerTest, ALockTimeoutHoldsForItsOwnerAlone) {
  const PgBouncer pooler(database);
  const std::unique_ptr<Database> owner = Through(pooler);
  const std::unique_ptr<Database> stranger = Through(pooler);
  ASSERT_THAT(owner->SetLockTimeout(std::chrono::milliseconds(10)), Succeeds());
  EXPECT_EQ(ValueOf(*owner, "SHOW lock_timeout"), "10ms");
  EXPECT_THAT(owner->Execute("SELECT 1 / 0"), Not(Succeeds()));
  EXPECT_FALSE(owner->InTransaction());
  EXPECT_EQ(ValueOf(*stranger, "SHOW lock_timeout"), "0");

  ASSERT_THAT(owner->Execute("begin isolation level serializable"), Succeeds());
  EXPECT_EQ(ValueOf(*owner, "SHOW lock_timeout"), "10ms");
  ASSERT_THAT(owner->SetLockTimeout(std::chrono::milliseconds(20)), Succeeds());
  EXPECT_EQ(ValueOf(*owner, "SHOW lock_timeout"), "20ms");
  ASSERT_THAT(owner->Execute("COMMIT"), Succeeds());
  EXPECT_EQ(ValueOf(*stranger, "SHOW lock_timeout"), "0");
}

ESCROW_TEST_ON(PgBouncerTest, Dialect::kPostgres);

}  // namespace
}  // namespace escrow::testing
