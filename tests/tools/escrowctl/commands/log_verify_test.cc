// log verify and log dump.
#include "escrow/v1/records.pb.h"
#include "storage/log/commit_log.h"
#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

using LogReading = DataTest;

TEST_F(LogReading, ChangesAndCreatesNothing) {
  Send("first");
  EXPECT_THAT(Log({"verify"}), FailsWith(1, "in use by process"));
  EXPECT_THAT(Log({"repair", "--yes"}), FailsWith(1, "in use by process"));
  broker_.Stop();
  fs::remove(broker_.data_dir() / "LOCK");
  const auto before = Fingerprint(broker_.data_dir());
  EXPECT_THAT(Log({"verify"}).out, HasSubstr("No damage."));
  EXPECT_THAT(Log({"dump"}).out, HasSubstr("topic_created"));
  EXPECT_EQ(Fingerprint(broker_.data_dir()), before);

  for (const char* verb : {"verify", "dump", "repair"}) {
    EXPECT_THAT(Ctl({"log", verb, "--data-dir", scratch_.path() / "typo"}),
                FailsWith(1, "an Escrow data directory?"));
  }
  EXPECT_TRUE(fs::is_empty(scratch_.path()));
}

TEST_F(LogReading, VerifyListsEachDamageWithItsPlaceAndKind) {
  const std::string first = Send("first");
  const std::string second = Send("second");
  Send("third");
  broker_.Stop();
  const std::uint64_t record = PositionOf("sent", second);
  const Place body = Spoil(PositionOf("body", first));
  const Place sent = Spoil(record);
  const Place end = PlaceOf(LogJson({"verify"}, 1).at("end"));
  Overwrite(end.file, end.offset, std::string(100, 'x'));

  const Json damage = LogJson({"verify"}, 1).at("damage");
  ASSERT_THAT(Each(damage, "kind"), ElementsAre("body", "record", "torn_tail"));
  EXPECT_THAT(Each(damage, "offset"), ElementsAre(body.offset, sent.offset, end.offset));
  EXPECT_EQ(damage[0].at("file"), body.file.string());
  EXPECT_THAT(Log({"verify"}).out, HasSubstr("orders offset 0 (" + first + ")"));
  EXPECT_THAT(Log({"dump"}).err, HasSubstr("at offset " + std::to_string(sent.offset)));
}

TEST_F(LogReading, NeitherATornTailNorADamagedMessageNeedsARepair) {
  const std::string first = Send("first");
  Send("second");
  broker_.Stop();
  const Place end = PlaceOf(LogJson({"verify"}).at("end"));
  Overwrite(end.file, end.offset, std::string(100, 'x'));
  EXPECT_THAT(Each(LogJson({"verify"}, 0).at("damage"), "kind"), ElementsAre("torn_tail"));
  Spoil(PositionOf("body", first));
  EXPECT_EQ(LogJson({"verify"}, 1).at("needs_repair"), false);
  EXPECT_EQ(LogJson({"repair", "--yes"}).at("repaired"), false);

  broker_.Start();
  EXPECT_THAT(Ctl({"topic", "read", "orders"}).out, HasSubstr("second"));
  EXPECT_EQ(Ctl({"backup", scratch_.path()}).exit_code, 1);
  EXPECT_EQ(Json::parse(Ctl({"log", "verify", "--json", "--data-dir", scratch_.path()}).out)
                .at("needs_repair"),
            false);
}

TEST_F(LogReading, AnOpOfUnknownKindIsRefusedAsTheBrokerRefusesIt) {
  Send("first");
  broker_.Stop();
  {
    const storage::LogOptions options = {.directory = Segments().at(0).parent_path(), .seed = 1};
    const auto log =
        storage::CommitLog::Open(storage::PosixFileSystem(), options, LogPosition{}, 0).value();
    v1::records::Record record;
    record.mutable_op()->set_offset(1);
    storage::Batch batch;
    batch.Reset(log->tail().end, log->tail().epoch, log->tail().next_index);
    batch.Add(storage::ItemKind::kRecord, record.SerializeAsString());
    ASSERT_TRUE(log->Append(batch, 0).ok());
  }
  const char* const refusal = "of no kind that this release knows";
  for (const Args& args : {Args{"verify"}, Args{"dump"}, Args{"repair", "--yes"}}) {
    const ProcessResult result = Log(args);
    EXPECT_EQ(result.exit_code, 1) << args[0];
    EXPECT_THAT(result.err, HasSubstr(refusal)) << args[0];
  }
  EXPECT_THAT(RunBrokerOn(broker_.data_dir()).err, HasSubstr(refusal));
}

TEST_F(LogReading, DumpKeepsToItsRangeAndTextStaysText) {
  const std::string first = Send("first");
  const std::string second = Send("a\x1b[2J\u009b\u202eb\u202c");
  const std::string third = Send("third");
  broker_.Stop();
  const Json rows =
      LogJson({"dump", "--bodies", "--from", std::to_string(PositionOf("sent", first)), "--to",
               std::to_string(PositionOf("body", third))});
  ASSERT_THAT(Each(rows, "kind"), ElementsAre("sent", "body", "sent"));
  EXPECT_EQ(rows[2].at("fields").at("id"), second);
  EXPECT_EQ(rows[2].at("fields").at("released").at(0).at("offset"), 1);
  EXPECT_THAT(Log({"dump", "--bodies"}).out,
              AllOf(HasSubstr("[2J"), Not(ContainsRegex("[^\n -~]"))));
}

}  // namespace
}  // namespace escrow::testing
