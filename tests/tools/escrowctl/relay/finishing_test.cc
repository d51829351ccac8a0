// A row is deleted or marked only as the flags say, and only once the broker has it.
#include <csignal>
#include <fstream>

#include "tests/broker/host/wire_client.h"
#include "tests/tools/escrowctl/relay/relay_fixture.h"

namespace escrow::testing {
namespace {

TEST_P(Relay, NothingIsSentOrDeletedUntilAFlagSaysWhatBecomesOfRows) {
  CtlText({"topic", "create", "orders"});
  Sql(Insert(1, 2));
  Sql("ALTER TABLE outbox ADD completion_date TIMESTAMP NULL");
  Sql("UPDATE outbox SET completion_date = CURRENT_TIMESTAMP WHERE id = 1");
  EXPECT_THAT(Ctl(RelayArgs({"--once"})), FailsWith(2, "--delete deletes it"));
  EXPECT_THAT(Read(), IsEmpty());
  CtlText(RelayArgs({"--once", "--sent-at-column", "completion_date"}));
  EXPECT_THAT(Bodies(), ElementsAre("2"));
  EXPECT_THAT(Sql("SELECT COUNT(completion_date) FROM outbox"), ElementsAre("2"));

  CtlText(DeleteOnce({"--topic-prefix", "outbox.event."}));
  EXPECT_THAT(Each(Read("outbox.event.orders"), "body"), ElementsAre("1", "2"));
  EXPECT_THAT(Left(), IsEmpty());
}

TEST_P(Relay, AMarkMayBeAValue) {
  const std::string values = "ENUM ('PENDING', 'SENT', 'it''s held')";
  if (IsPostgres()) Sql("CREATE TYPE state AS " + values);
  Sql(Insert(1, 4));
  Sql("ALTER TABLE outbox ADD status " + Either("state", values.c_str()) +
      " DEFAULT 'PENDING', ADD sent_at TIMESTAMP NULL");
  Sql("UPDATE outbox SET status = 'SENT' WHERE id = 1");
  Sql("UPDATE outbox SET status = 'it''s held' WHERE id = 3");
  EXPECT_THAT(Ctl(RelayArgs({"--sent-flag-column", "status"})),
              FailsWith(1, "use --status-column"));

  const ProcessResult marked =
      Ctl(RelayArgs({"--once", "--status-column", "status", "--pending-value", "PENDING",
                     "--sent-value", "SENT", "--sent-at-column", "sent_at"}));
  EXPECT_EQ(marked.exit_code, 0) << marked;
  EXPECT_THAT(marked.err, HasSubstr("not those with: it's held."));
  EXPECT_THAT(Bodies(), ElementsAre("2", "4"));
  EXPECT_THAT(Sql("SELECT status FROM outbox ORDER BY id"),
              ElementsAre("SENT", "SENT", "it's held", "SENT"));
  EXPECT_THAT(Sql("SELECT id FROM outbox WHERE sent_at IS NOT NULL ORDER BY id"),
              ElementsAre("2", "4"));

  CtlText(DeleteOnce({"--status-column", "status", "--pending-value", "it's held"}));
  EXPECT_THAT(Bodies(), ElementsAre("2", "4", "3"));
  EXPECT_THAT(Left(), ElementsAre("1", "2", "4"));
}

TEST_P(Relay, ARowThatCannotBeFinishedIsNotSentAndHoldsUpOnlyItsKey) {
  Sql(InsertKeyed(1, 6, "MOD(seq, 2)"));
  Sql("CREATE TABLE notes (id BIGINT, FOREIGN KEY (id) REFERENCES outbox (id)" +
      Either(" INITIALLY DEFERRED)", ")"));
  Sql("INSERT INTO notes VALUES (3)");
  const ProcessResult once = Ctl(DeleteOnce());
  EXPECT_EQ(once.exit_code, 1);
  EXPECT_THAT(once.err, ContainsRegex("Row 3 cannot be sent: it cannot be deleted .*foreign key"));
  EXPECT_THAT(Bodies(), ElementsAre("1", "2", "4", "6"));
  EXPECT_THAT(Left(), ElementsAre("3", "5"));
}

TEST_P(Relay, ARowThatTheBrokerRefusesStays) {
  CtlText({"topic", "create", "orders"});
  broker_.Stop();
  broker_.Start({"--no-auto-create"});
  Sql(InsertKeyed(1, 6, "MOD(seq, 2)"));
  Sql("UPDATE outbox SET aggregatetype = 'unknown' WHERE id = 3");
  const ProcessResult once = Ctl(DeleteOnce());
  EXPECT_THAT(once.err, ContainsRegex("Row 3 cannot be sent: .*unknown"));
  EXPECT_THAT(Ctl(DeleteOnce({"--topic", "unknown"})), FailsWith(1, "unknown"));
  EXPECT_THAT(Bodies(), ElementsAre("1", "2", "4", "6"));
  EXPECT_THAT(Left(), ElementsAre("3", "5"));
}

TEST_P(Relay, ARowForAForbiddenTopicHoldsUpOnlyItsKey) {
  const TempDir dir;
  const std::string secret(32, 's');
  const std::filesystem::path keys = dir.path() / "access.toml";
  std::ofstream(keys) << "[keys.shop]\nsecret = '" << secret
                      << "'\nproducer_group = 'shop'\nproduce = ['orders']\n";
  permissions(keys, std::filesystem::perms::owner_read);
  broker_.Stop();
  broker_.Start({"--access-file", keys});
  Sql(InsertKeyed(1, 6, "MOD(seq, 2)"));
  Sql("UPDATE outbox SET aggregatetype = 'payroll' WHERE id = 3");
  const ProcessResult once =
      RunProcess(CtlCommand(broker_.address(), DeleteOnce()),
                 {.environment = {{"ESCROW_ACCESS_KEY", "shop"}, {"ESCROW_SECRET", secret}}});
  EXPECT_THAT(once.err, ContainsRegex("Row 3 cannot be sent: .*payroll"));
  EXPECT_THAT(Left(), ElementsAre("3", "5"));
}

TEST_P(Relay, AKillBetweenSendAndCommitMakesNoDuplicate) {
  CtlText({"topic", "create", "orders"});
  Sql(Insert(1, 40));
  // Row 1 is so large that it goes by itself. Deleting row 2 then waits, in the same transaction.
  Sql("CREATE TABLE notes (id BIGINT, FOREIGN KEY (id) REFERENCES outbox (id) ON DELETE CASCADE)");
  Sql("INSERT INTO notes VALUES (2)");
  Sql("UPDATE outbox SET payload = REPEAT('a', 3000000) WHERE id <= 2");
  const auto lock = Hold("SELECT id FROM notes FOR UPDATE");
  const Process relay = Start();
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"topic", "show", "orders"}).at("messages") == 1; }))
      << relay.err();
  relay.Signal(SIGKILL);
  relay.Wait();
  EXPECT_EQ(Left().size(), 40);
  ASSERT_TRUE(lock->Rollback().ok());
  Sql("UPDATE outbox SET type = type");  // Waits until the relay's locks are gone.

  const Json again = CtlJson(DeleteOnce());
  EXPECT_EQ(again.at("duplicates"), 1);
  EXPECT_EQ(again.at("sent"), 39);
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("messages"), 40);
}

TEST_P(Relay, ANewRowUnderAUsedIdIsSentAndTheSameRowIsNot) {
  Sql(Insert(1, 4));
  CtlText(DeleteOnce());
  Sql(Insert(1, 4));
  Sql("UPDATE outbox SET payload = 'new' WHERE id = 2");
  Sql("UPDATE outbox SET aggregateid = 'other' WHERE id = 3");
  Sql("UPDATE outbox SET type = 'paid' WHERE id = 4");
  EXPECT_EQ(CtlJson(DeleteOnce()).at("duplicates"), 1);
  EXPECT_THAT(Bodies(), ElementsAre("1", "2", "3", "4", "new", "3", "4"));
  EXPECT_THAT(Each(Each(Read(), "event"), "id"), ElementsAre("1", "2", "3", "4", "2", "3", "4"));
  // A later release must give this row the same fingerprint.
  const auto first = CallUnary(broker_.address(), &v1::Broker::Stub::Read, "topic: 'orders'");
  EXPECT_EQ(first.response.deliveries(0).stored().message().event().fingerprint(),
            0xc93d5350ba50178c);
}

TEST_P(Relay, ARowGoesOnlyOnceItsCommitIsOnDisk) {
  if (!IsPostgres()) {
    Sql(Insert(1, 1));
    Sql("SET GLOBAL innodb_flush_log_at_trx_commit = 2");
    EXPECT_THAT(Ctl(DeleteOnce()), FailsWith(1, "innodb_flush_log_at_trx_commit"));
    EXPECT_EQ(CtlJson(DeleteOnce({"--skip-durability-check"})).at("sent"), 1);
    Sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    return;
  }
  // The relay deletes a row just before it sends it.
  Sql("ALTER DATABASE " + database_.name() + " SET synchronous_commit = off");
  Sql("CREATE TABLE committed (lsn pg_lsn)");
  Sql("CREATE FUNCTION is_flushed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
      "ASSERT pg_current_wal_flush_lsn() > (SELECT lsn FROM committed); RETURN OLD; END $$");
  Sql("CREATE TRIGGER flushed BEFORE DELETE ON outbox FOR EACH ROW EXECUTE FUNCTION is_flushed()");
  Sql("ALTER SYSTEM SET wal_writer_delay = '10s'");
  Sql("SELECT pg_reload_conf()");
  Sql("WITH saved AS (" + Insert(1, 1) +
      ") INSERT INTO committed SELECT pg_current_wal_insert_lsn()");
  EXPECT_EQ(CtlJson(DeleteOnce()).at("sent"), 1);
  Sql("ALTER SYSTEM RESET wal_writer_delay");
  Sql("SELECT pg_reload_conf()");
}

TEST_P(Relay, AnIdThatIsNotUniqueStopsItBeforeARowIsLost) {
  Sql(Insert(1, 2));
  for (const char* batch : {"1", "2"}) {
    EXPECT_THAT(Ctl(DeleteOnce({"--id-column", "type", "--batch", batch})),
                FailsWith(1, "in two rows"));
    EXPECT_THAT(Left(), ElementsAre("1", "2"));
  }
}

TEST_P(Relay, ADryRunListsWhatWouldGoAndChangesNothing) {
  Sql(InsertKeyed(1, 5, "MOD(seq, 2)"));
  Sql("UPDATE outbox SET aggregatetype = 'no spaces' WHERE id = 2");
  const ReservedPort no_broker;
  for (const char* batch : {"1", "256"}) {
    const ProcessResult dry = RunProcess(CtlCommand(
        no_broker.address(), RelayArgs({"--dry-run", "--delete", "--json", "--batch", batch})));
    EXPECT_EQ(dry.exit_code, 1) << dry;
    const Json rows = Json::parse(dry.out);
    EXPECT_THAT(Each(rows, "id"), ElementsAre("1", "2", "3", "4", "5"));
    EXPECT_THAT(Each(rows, "action"), ElementsAre("send", "refuse", "send", "wait", "send"));
    EXPECT_THAT(rows.at(1).at("cause"), HasSubstr("illegal topic"));
  }
  EXPECT_EQ(Left().size(), 5);

  Sql("DELETE FROM outbox WHERE id = 2");
  EXPECT_THAT(CtlText(RelayArgs({"--dry-run"})), ContainsRegex("\n4 +send +orders +placed +0 "));
  const Json planned = CtlJson(RelayArgs({"--dry-run"}));
  CtlText(DeleteOnce());
  EXPECT_EQ(Each(Each(Read(), "event"), "id"), Each(planned, "id"));
}

}  // namespace
}  // namespace escrow::testing
