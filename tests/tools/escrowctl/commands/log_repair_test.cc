#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

Json OrdersRange(int first, int last) {
  return {{"topic", "orders"}, {"first", first}, {"last", last}};
}

class LogRepair : public DataTest {
 protected:
  // Gives the plan, and leaves the broker running and resumed.
  Json RepairAndResume() {
    EXPECT_EQ(LogJson({"verify"}, 1).at("needs_repair"), true);
    const Json result = LogJson({"repair", "--yes"});
    EXPECT_THAT(LogJson({"verify"}).at("needs_repair"), false);
    Restart({});
    EXPECT_THAT(Ctl({"status"}).out,
                ContainsRegex("Check-backs +paused\nDelivery +paused\n.*the log was repaired"));
    CtlText({"resume"});
    return result.at("plan");
  }

  // The bodies that "billing" gets, and then the offsets that it is told are damaged.
  std::vector<Json> Drain() const {
    const ProcessResult got =
        Ctl({"receive", "orders", "-g", "billing", "--count", "0", "--wait", "0", "--json"});
    std::vector<Json> all =
        got.out.empty() ? std::vector<Json>() : Each(Json::parse(got.out), "body");
    for (std::size_t at = 0; (at = got.err.find("Offset ", at)) != std::string::npos; ++at) {
      all.emplace_back(std::stoi(got.err.substr(at + 7)));
    }
    return all;
  }
};

TEST_F(LogRepair, CutsAtARecordAfterTheLastCheckpointAndSaysWhatGoes) {
  Send("kept");
  const std::string receipt = Lease();
  const std::string undone = SendHalf();
  const std::string damaged = Send("damaged");
  Commit(undone);
  ASSERT_TRUE(Ack(receipt));
  const std::string gone = SendHalf();
  broker_.Stop();
  const Place place = Spoil(PositionOf("sent", damaged));
  const std::string file = ReadFile(place.file);
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, place.file.string()));

  const auto before = Fingerprint(broker_.data_dir());
  EXPECT_THAT(Log({"repair"}, "n\n"), FailsWith(1, "billing on orders 0"));
  EXPECT_THAT(Log({"repair", "--dry-run"}).out, ContainsRegex("Commits undone +" + undone));
  EXPECT_EQ(Fingerprint(broker_.data_dir()), before);

  const Json cut = RepairAndResume().at("cut");
  EXPECT_THAT(cut.at("offsets"), ElementsAre(OrdersRange(1, 2)));
  EXPECT_THAT(cut.at("committed"), ElementsAre(undone));
  EXPECT_THAT(cut.at("prepared"), ElementsAre(gone));
  const fs::path aside = FilesIn(broker_.data_dir(), "removed-*").at(0);
  EXPECT_EQ(ReadFile(FilesIn(aside, "*").at(0)), file.substr(cut.at("offset")));
  EXPECT_THAT(Bodies(), ElementsAre("kept"));
  EXPECT_THAT(Each(CtlJson({"txn", "list"}), "id"), ElementsAre(undone));
  EXPECT_FALSE(Ack(receipt));
}

TEST_F(LogRepair, BeforeTheLastCheckpointGivesUpOnlyTheDamagedRecords) {
  Send("first");
  const std::string damaged = Send("damaged");
  const std::string decided = Commit(SendHalf());
  const std::string pending = SendHalf();
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  for (const auto position :
       {PositionOf("sent", damaged), PositionOf("op", decided), PositionOf("staged", pending)}) {
    Spoil(position);
  }

  const Json plan = RepairAndResume();
  EXPECT_EQ(plan.at("cut"), nullptr);
  EXPECT_THAT(plan.at("lost"), ::testing::Contains(OrdersRange(1, 2)));
  EXPECT_THAT(plan.at("forgotten"), ElementsAre(decided));
  EXPECT_THAT(Drain(), ElementsAre("first", "last", 1, 2));
  RestartSmall();
  TurnOver();
  Commit(pending);
  EXPECT_THAT(Drain(), ::testing::Contains("held"));
}

TEST_F(LogRepair, OperatorsChangesSurviveABackupAndARepairOrAreNamedAsCutOff) {
  Send("deleted");
  CtlText({"group", "create", "billing", "--topic", "orders"});
  CtlText({"topic", "delete", "orders", "--discard-owed", "--yes"});
  CtlText({"producer", "pause", "shop", "--reason", "a\x1b[2J"});
  Send("anew");
  const Json trail = CtlJson({"audit"});
  CtlText({"backup", scratch_.path() / "copy"});
  const std::string damaged = Send("damaged");
  CtlText({"group", "create", "billing", "--topic", "orders"});
  CtlText({"topic", "delete", "orders", "--discard-owed", "--yes"});
  CtlText({"producer", "resume", "shop"});
  broker_.Stop();
  EXPECT_THAT(LogJson({"verify"}).at("damage"), IsEmpty());
  EXPECT_THAT(Log({"dump"}).out,
              AllOf(HasSubstr("topic_deleted"), HasSubstr("unsubscribed"),
                    HasSubstr("checks_configured"), HasSubstr("audited"), Not(HasSubstr("\x1b"))));
  const auto expect_the_earlier_state = [&] {
    EXPECT_THAT(Bodies(), ElementsAre("anew"));
    EXPECT_THAT(CtlJson({"group", "list"}), IsEmpty());
    EXPECT_EQ(CtlJson({"producer", "show", "shop"}).at("settings").at("paused"), true);
    EXPECT_EQ(CtlJson({"audit", "--action", "topic"}), Json::array({trail.at(1)}));
  };

  Spoil(PositionOf("sent", damaged));
  const Json plan = RepairAndResume();
  EXPECT_THAT(plan.at("lost"), IsEmpty());
  for (const char* kind : {"topic_deleted", "unsubscribed", "checks_configured"}) {
    EXPECT_EQ(plan.at("cut").at("records").at(kind), 1) << kind;
  }
  EXPECT_EQ(plan.at("cut").at("records").at("audited"), 3);
  expect_the_earlier_state();

  broker_.Stop();
  ReplaceDirectory(broker_.data_dir(), scratch_.path() / "copy");
  Restart({});
  expect_the_earlier_state();
}

TEST_F(LogRepair, KeepsHeldMessagesWhoseRecordsAreLost) {
  const std::string first =
      CtlJson({"send", "orders", "first", "--ordering-key", "k", "--half", "-g", "shop"}).at("id");
  const std::string behind = CtlJson({"send", "orders", "behind", "--ordering-key", "k"}).at("id");
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  Spoil(PositionOf("sent", behind));

  EXPECT_THAT(RepairAndResume().at("lost"), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("last"));
  RestartSmall();
  TurnOver();
  Commit(first);
  const Json got = CtlJson({"receive", "orders", "-g", "billing", "-n", "2", "--wait", "1m"});
  EXPECT_THAT(Each(got, "body"), ElementsAre("first", "behind"));
}

TEST_F(LogRepair, GivesUpNoReleasedOrDeadMessageForDamageElsewhere) {
  CtlText({"send", "orders", "delayed", "--delay", "300ms"});
  FailAll("orders", 1);
  Producer producer = Connect();
  const Message twice = {.topic = "events", .event = Event::Now("/shop", "paid")};
  ASSERT_TRUE(producer.Send(twice).ok());
  ASSERT_TRUE(producer.Send(twice)->placements.at(0).duplicate);
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  Spoil(PositionOf("group_configured", "billing"));

  EXPECT_THAT(RepairAndResume().at("lost"), IsEmpty());
  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes"}).at("redriven"), 1);
  EXPECT_THAT(Drain(), ElementsAre("delayed", "last"));
}

TEST_F(LogRepair, DoesNotTakeExpiredMessagesForLostOnes) {
  RestartSmall();
  CtlText({"group", "create", "billing", "--topic", "orders"});
  Send("first");
  CtlText({"send", "orders", "stale", "--ttl", "1ms"});
  Send("last");
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "show", "billing"}).at("lag") == 2; }));
  TurnOver();
  broker_.Stop();
  FlipBit(Segments().at(0), 13);

  EXPECT_THAT(RepairAndResume().at("lost"), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("first", "last"));
}

TEST_F(LogRepair, ALostDeadLetterIsNamedAndCanBeDiscarded) {
  Send("lost");
  FailAll("orders", 1);
  Send("kept");
  FailAll("orders", 2);
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  const Json rows = LogJson({"dump"});
  Spoil(std::ranges::find(rows, "dead_lettered", [](const Json& row) {
          return row.at("kind");
        })->at("position"));

  EXPECT_THAT(Each(RepairAndResume().at("lost"), "topic"), ElementsAre("%DLQ%billing"));
  EXPECT_THAT(Ctl({"dlq", "redrive", "billing", "--yes", "--offset", "0"}),
              FailsWith(1, "discard it"));
  EXPECT_THAT(Ctl({"dlq", "redrive", "billing", "--yes"}).err, HasSubstr("Offset 0 is damaged"));
  EXPECT_THAT(Drain(), ElementsAre("kept", "last"));
  EXPECT_EQ(CtlJson({"dlq", "discard", "billing", "--yes"}).at("discarded"), 1);
}

TEST_F(LogRepair, ACutNamesTheDelayedSendsAndRecallsThatItUndoes) {
  const std::string recalled = CtlJson({"send", "orders", "back", "--delay", "1h"}).at("id");
  const std::string damaged = Send("damaged");
  const std::string gone = CtlJson({"send", "orders", "gone", "--delay", "1h"}).at("id");
  CtlText({"recall", recalled});
  broker_.Stop();
  Spoil(PositionOf("sent", damaged));

  const Json cut = RepairAndResume().at("cut");
  EXPECT_THAT(cut.at("held"), ElementsAre(gone));
  EXPECT_THAT(cut.at("recalled"), ElementsAre(recalled));
  EXPECT_THAT(cut.at("offsets"), IsEmpty());
  EXPECT_EQ(CtlJson({"txn", "show", recalled}).at("held").size(), 1);
}

TEST_F(LogRepair, WritesDamagedHeadersAnewAndLosesNothing) {
  Restart({"--segment-size", "4KiB"});
  SendHalf();
  for (const char* body : {"a", "b", "c"}) Send(std::string(4096, *body));
  const std::string last = Send("last");
  const Json before = Snapshot();
  broker_.Stop();
  const Place first_item = PlaceOf(PositionOf("body", last));
  FlipBit(first_item.file, first_item.offset - 1);
  Overwrite(Segments().at(0), 0, std::string(64 + 40, '\0'));
  FlipBit(Segments().at(1), 13);
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, "segment header is damaged"));

  EXPECT_THAT(Each(RepairAndResume().at("mends"), "kind"),
              ElementsAre("segment_header", "batch_header", "segment_header", "batch_header"));
  EXPECT_EQ(Snapshot(), before);
}

TEST_F(LogRepair, BridgesAMissingFileBeforeTheLastCheckpoint) {
  Restart({"--segment-size", "4KiB"});
  const std::string first(4096, 'a');
  Send(first);
  Send(std::string(4096, 'b'));
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  fs::remove(Segments().at(1));
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, "missing"));

  EXPECT_THAT(RepairAndResume().at("lost"), ElementsAre(OrdersRange(1, 1)));
  EXPECT_THAT(Drain(), ElementsAre(first, "last", 1));
}

TEST_F(LogRepair, GoesOnWithoutTheOldestFile) {
  Restart({"--segment-size", "4KiB"});
  const std::string half = SendHalf();
  Send(std::string(4096, 'a'));
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  fs::remove(Segments().front());
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, "missing"));

  EXPECT_THAT(RepairAndResume().at("lost_halves"), ElementsAre(half));
  Commit(half);
  EXPECT_THAT(Drain(), ElementsAre("last", 0, 2));
}

TEST_F(LogRepair, GoesOnWithoutAnEndThatOnlyTheIndexRemembers) {
  Restart({"--segment-size", "4KiB"});
  Send(std::string(4096, 'a'));
  Send("in the last file");
  broker_.Stop();
  fs::remove(Segments().back());
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, "known to have gone further"));

  EXPECT_GT(RepairAndResume().at("cut").at("bytes"), 0);
  EXPECT_THAT(Drain(), ElementsAre(std::string(4096, 'a')));
}

TEST_F(LogRepair, AnOwedMessageWhoseMoveIsLostIsNotSkippedInSilence) {
  RestartSmall();
  CtlText({"group", "create", "billing", "--topic", "orders"});
  Send("owed");
  TurnOver();
  Restart({});
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  const Json rows = LogJson({"dump"});
  for (const Json& row : rows) {
    if (row.at("kind") == "moved") Spoil(row.at("position"));
  }

  RepairAndResume();
  EXPECT_THAT(Drain(), ElementsAre("last", 0));
}

TEST_F(LogRepair, ASecondRepairDoesNotReplayAcrossWhatTheFirstGaveUp) {
  Send("first");
  const std::string damaged = Send("damaged");
  Send("third");
  PassCheckpoint();
  broker_.Stop();
  Spoil(PositionOf("sent", damaged));
  RepairAndResume();
  broker_.Stop();
  Spoil(PositionOf("checkpoint_head", "orders"));

  RepairAndResume();
  EXPECT_THAT(Drain(), ElementsAre("first"));
}

TEST_F(LogRepair, RefusesALogWithNeitherItsStartNorACheckpoint) {
  RestartSmall();
  TurnOver();
  broker_.Stop();
  const Json rows = LogJson({"dump"});
  for (const Json& row : rows) {
    if (row.at("kind") == "checkpoint_head") Spoil(row.at("position"));
  }
  const auto before = Fingerprint(broker_.data_dir());
  EXPECT_THAT(Log({"repair", "--yes"}), FailsWith(1, "restore a backup"));
  EXPECT_EQ(Fingerprint(broker_.data_dir()), before);
}

TEST_F(LogRepair, OneThatWasInterruptedKeepsTheBrokerOutUntilItIsRepeated) {
  Send("first");
  broker_.Stop();
  WriteFile(broker_.data_dir() / "UNFINISHED-REPAIR", "");
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()), FailsWith(1, "`escrowctl log repair` again"));
  EXPECT_EQ(Log({"repair"}, "y\n").exit_code, 0);
  broker_.Start();
  EXPECT_EQ(Ctl({"status"}).exit_code, 1);
  EXPECT_THAT(Bodies(), ElementsAre("first"));
}

}  // namespace
}  // namespace escrow::testing
