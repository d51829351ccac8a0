// Each directory format-N beside this file was written by a broker of that format, and never
// changes. Every later build must open it whole.
#include <cstdlib>

#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/xa_codes.h"
#include "tests/tools/escrowctl/data_fixture.h"
#include "tests/tools/escrowctl/queue_client.h"

namespace escrow::testing {
namespace {

using Admin = v1::Admin::Stub;

constexpr int kFirstFormatWithXa = 2;
constexpr int kFirstFormatWithFilters = 3;

class Formats : public DataTest {
 protected:
  std::string Half(const std::string& body, const std::string& check_after) const {
    return CtlJson({"send", "orders", body, "--half", "-g", "shop", "--check-after", check_after})
        .at("id");
  }

  template <typename Stub, typename Request, typename Response>
  Response Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
               const std::string& request) const {
    const Answered<Response> answered = CallUnary(broker_.address(), method, request);
    EXPECT_TRUE(answered.status.ok()) << request << ": " << answered.status.error_message();
    return answered.response;
  }

  // It sends its global id to "ledger". Gives its transaction's id.
  std::string PrepareBranch(const std::string& global_id) const {
    const std::string producer = Ask(&v1::Broker::Stub::Register, "group: 'bank'").producer_id();
    const auto call = [&](int sequence, const std::string& fields) {
      return absl::Substitute("id: '$0-$1' xid { format_id: 1 global_id: '$2' } $3", producer,
                              sequence, global_id, fields);
    };
    EXPECT_EQ(Ask(&v1::Broker::Stub::Xa, call(1, "verb: START")).code(), 0);
    Ask(&v1::Broker::Stub::XaWork,
        call(2, "messages { topic: 'ledger' body: '" + global_id + "' }"));
    EXPECT_EQ(Ask(&v1::Broker::Stub::Xa, call(3, "verb: END flags: 0x04000000")).code(), 0);
    EXPECT_EQ(Ask(&v1::Broker::Stub::Xa, call(4, "verb: PREPARE")).code(), 0);
    return producer + "-1";
  }

  // What format 2 added, with `name` for all that it makes.
  void WriteOperations(const std::string& name) const {
    PrepareBranch(name + " prepared");
    CtlText({"xa", "rollback", PrepareBranch(name + " forced"), "--yes", "--reason", "by hand"});
    Ask(&Admin::ConfigureProducerGroup, "group: '" + name + "' settings { max_checks: 7 }");
    CtlText({"send", name, "deleted"});
    CtlText({"group", "create", name, "--topic", name});
    Ask(&Admin::DeleteTopic, "name: '" + name + "' discard_owed: true reason: 'unused'");
  }

  // What format 3 added. The group reads the topic of its name.
  void WriteBacklog(const std::string& name) const {
    const auto pull = [&](const std::string& more) {
      return Ask(&v1::Broker::Stub::Pull,
                 absl::Substitute("group: '$0' topic: '$0' $1", name, more));
    };
    CtlText({"send", name, "redriven", "--tag", "b"});
    Ask(&v1::Broker::Stub::Nack, "dead_letter: true receipts: '" +
                                     pull("filter { tags: 'b' }").deliveries(0).receipt() + "'");
    CtlText({"dlq", "redrive", name, "--yes"});
    CtlText({"send", name, "skipped", "--tag", "c"});
    CtlText({"send", name, "passed", "--tag", "b"});
    CtlText({"send", name, "lapsed", "--tag", "a", "--ordering-key", "k"});
    CtlText({"send", name, "queued", "--tag", "a", "--ordering-key", "k"});
    EXPECT_EQ(pull("filter { tags: 'a' } lease_ms: 1").deliveries_size(), 1);
    EXPECT_TRUE(WaitUntil([&] { return Progress(name).at("retrying") == 1; }));
  }

  Json Progress(const std::string& name) const {
    return CtlJson({"group", "show", name}).at("topics").back();
  }

  // It ends by deleting the group, which older samples lack.
  void ExpectBacklogKept(const std::string& name) const {
    const Json progress = Progress(name);
    EXPECT_THAT(Each(progress.at("filters"), "filter"), ElementsAre("b", "a"));
    EXPECT_THAT(Each(progress.at("filters"), "skipped"), ElementsAre(0, 1));
    EXPECT_THAT(Each(CtlJson({"receive", name, "-g", name, "-n", "0", "--wait", "0"}), "body"),
                ElementsAre("lapsed", "redriven", "passed", "queued"));
    Ask(&Admin::DeleteGroup, "group: '" + name + "'");
  }

  void WriteResendAndSeek() const {
    const std::string id =
        CtlJson({"send", "receipts", "resent", "--half", "-g", "shop", "--key", "18"}).at("id");
    CtlText({"txn", "rollback", id, "--yes"});
    Ask(&Admin::Resend, "id: '" + id + "'");
    CtlText({"receive", "receipts", "-g", "sought"});
    Ask(&Admin::SeekGroup, "group: 'sought' topic: 'receipts' to { offset: 0 }");
  }

  // What is sent before the turnover survives it only by being moved, or in a checkpoint.
  void WriteSample() {
    Restart({"--retention-size", "64KiB", "--segment-size", "8KiB", "--max-checks", "1"});
    CtlText({"group", "set", "dashboard", "--let-expire"});
    CtlText({"group", "create", "dashboard", "--topic", "orders"});
    for (const char* body : {"trimmed", "leased", "moved"}) Send(body);
    ASSERT_TRUE(Ack(Lease()));
    ASSERT_NE(Lease(), "");
    CtlText({"send", "refunds", "dead"});
    FailAll("refunds", 1);
    CtlText({"group", "set", "billing", "--max-attempts", "5", "--back-off", "1s,1m"});
    CtlText({"send", "reminders", "delayed", "--delay", "365d"});
    CtlText({"send", "steps", "first", "--ordering-key", "k", "--half", "-g", "workflow"});
    CtlText({"send", "steps", "behind", "--ordering-key", "k"});
    Half("pending", "24h");
    Half("parked", "1ms");
    {
      const Producer unsure = Connect([](const Check&) { return Unknown("no database"); });
      ASSERT_TRUE(
          WaitUntil([&] { return !CtlJson({"txn", "list", "--state", "parked"}).empty(); }));
    }
    WriteOperations("early");
    WriteBacklog("backlog-1");
    TurnOver();
    Restart({});
    WriteOperations("late");
    WriteBacklog("backlog-2");
    WriteResendAndSeek();
    Producer producer = Connect();
    ASSERT_TRUE(producer.Prepare({.topic = "orders", .body = "committed"})->Commit().ok());
    ASSERT_TRUE(producer.Prepare({.topic = "orders", .body = "rolled back"})->Rollback().ok());
    CtlText({"send", "refunds", "acknowledged", "--tag", "full", "--key", "17", "-p", "region=eu"});
    ASSERT_EQ(ReceiveAll("refunds").size(), 1);
    ASSERT_TRUE(producer.Send(Payment()).ok());
  }

  static Message Payment() {
    return {.topic = "payments", .event = Event{.source = "/shop", .id = "17", .type = "paid"}};
  }

  void KeepSample(const fs::path& sample) const {
    ASSERT_TRUE(fs::create_directories(sample / "log")) << sample << " exists";
    fs::copy(broker_.data_dir() / "FORMAT", sample);
    for (const fs::path& segment : Segments()) fs::copy(segment, sample / "log");
  }

  void ExpectWholeLog() const {
    const Json verified = LogJson({"verify"});
    EXPECT_THAT(verified.at("damage"), IsEmpty());
    EXPECT_GT(verified.at("start"), 0);
    EXPECT_THAT(
        Each(LogJson({"dump"}), "kind"),
        ::testing::IsSupersetOf({"checkpoint_head", "checkpoint_chunk", "moved", "trimmed"}));
  }

  void ExpectWholeState() const {
    std::map<std::string, Json> states;
    for (const Json& half : CtlJson({"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"})) {
      if (half.at("topic") != "orders") continue;
      states[half.at("body")] = CtlJson({"txn", "show", half.at("id")}).at("state");
    }
    EXPECT_EQ(Json(states), Json({{"pending", "pending"},
                                  {"parked", "parked"},
                                  {"committed", "committed"},
                                  {"rolled back", "rolled_back"}}));
    EXPECT_THAT(Bodies(), ElementsAre("leased", "moved", "committed"));
    const Json refund = CtlJson({"topic", "read", "refunds"}).back();
    EXPECT_EQ(Json::array({refund["body"], refund["tag"], refund["keys"], refund["properties"]}),
              Json::parse(R"(["acknowledged", "full", ["17"], {"region": "eu"}])"));

    const Json groups = CtlJson({"group", "list"});
    EXPECT_THAT(Each(groups, "group"), ElementsAre("billing", "billing", "billing", "dashboard"));
    EXPECT_THAT(Each(groups, "lag"), ElementsAre(1, 3, 0, 3));
    EXPECT_THAT(Each(groups, "leased"), ElementsAre(0, 1, 0, 0));
    EXPECT_THAT(Each(groups, "expired"), ElementsAre(0, 0, 0, 1));
    EXPECT_EQ(groups.at(0).at("settings"),
              Json::parse(R"({"let_expire": false, "max_attempts": 5, "back_off_ms": [1000, 60000],
                        "paused": false, "keep_unmatched": false})"));
    EXPECT_EQ(groups.at(3).at("settings").at("let_expire"), true);
  }

  // A year after a sample was written, its delayed message is due.
  void ExpectDelayKept() const {
    const Json halves = CtlJson({"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"});
    const Json& delayed = halves.at(0);
    ASSERT_EQ(delayed.at("body"), "delayed");
    EXPECT_TRUE(WaitUntil([&] {
      const bool due = delayed.at("deliver_at_ms") <= absl::ToUnixMillis(absl::Now());
      return CtlJson({"topic", "show", "reminders"}).at(due ? "messages" : "held") == 1;
    }));
  }

  void ExpectBranchesKept() const {
    const Json branches = CtlJson({"xa", "list"});
    EXPECT_THAT(Each(branches, "global_id_text"),
                ElementsAre("early forced", "early prepared", "late forced", "late prepared"));
    ASSERT_THAT(Each(branches, "state"),
                ElementsAre("heuristic_rollback", "prepared", "heuristic_rollback", "prepared"));
    EXPECT_EQ(branches.at(0).at("decision").at("reason"), "by hand");
    std::vector<int> codes;
    for (const Json& branch : branches) {
      codes.push_back(Ask(&v1::Broker::Stub::Xa, "verb: COMMIT xid { format_id: 1 global_id: " +
                                                     branch.at("global_id_text").dump() + " }")
                          .code());
    }
    EXPECT_THAT(codes, ElementsAre(kXaHeurRb, 0, kXaHeurRb, 0));
    EXPECT_THAT(Bodies("ledger"), ElementsAre("early prepared", "late prepared"));
  }

  void ExpectOperationsKept() const {
    std::vector<std::string> deleted;
    const v1::ListAuditResponse audit = Ask(&Admin::ListAudit, "");
    for (const v1::AuditEntry& entry : audit.entries()) {
      if (entry.reason() != "unused") continue;
      deleted.insert(deleted.end(), entry.targets().begin(), entry.targets().end());
    }
    EXPECT_THAT(deleted, ElementsAre("late", "early"));
    for (const std::string name : {"early", "late"}) {
      EXPECT_THAT(Ctl({"topic", "show", name}), FailsWith(1, name));
      const auto listed = Ask(&Admin::ListProducerGroups, "group: '" + name + "'");
      ASSERT_EQ(listed.groups_size(), 1);
      EXPECT_EQ(listed.groups(0).overrides().max_checks(), 7);
    }
  }

  // It ends by deleting the group that was moved, which older samples lack.
  void ExpectResendAndSeekKept() const {
    const auto found = Ask(&Admin::FindTransactions, "key: '18'");
    ASSERT_EQ(found.transactions_size(), 2);
    EXPECT_TRUE(Ask(&Admin::Resend, "id: '" + found.transactions(1).id() + "'").repeated());
    EXPECT_THAT(
        Each(CtlJson({"receive", "receipts", "-g", "sought", "-n", "0", "--wait", "0"}), "body"),
        ElementsAre("resent"));
    Ask(&Admin::DeleteGroup, "group: 'sought'");
  }

  // Format 1 had no search, so this shows that its keys are indexed too.
  void ExpectKeyFound() const {
    const auto found = Ask(&Admin::FindTransactions, "key: '17'");
    ASSERT_EQ(found.transactions_size(), 1);
    EXPECT_THAT(found.transactions(0).topics(), ElementsAre("refunds"));
  }

  int FormatOnDisk() const { return std::stoi(ReadFile(broker_.data_dir() / "FORMAT")); }

  void ExpectOpensWhole(const fs::path& sample, int format) {
    SCOPED_TRACE(sample);
    ReplaceDirectory(broker_.data_dir(), sample);
    ExpectWholeLog();
    ASSERT_EQ(FormatOnDisk(), format);
    Restart({"--retention", "36500d", "--dedup-window", "36500d"});
    EXPECT_EQ(FormatOnDisk(), current_format_);
    if (format >= kFirstFormatWithFilters) {
      for (const char* name : {"backlog-1", "backlog-2"}) ExpectBacklogKept(name);
    }
    if (format >= kFirstFormatWithXa) {
      ExpectBranchesKept();
      ExpectOperationsKept();
      ExpectResendAndSeekKept();
    }
    ExpectKeyFound();
    ExpectWholeState();
    ExpectDelayKept();
    EXPECT_TRUE(Connect().Send(Payment())->placements.at(0).duplicate);
    EXPECT_THAT(Bodies("steps"), IsEmpty());
    for (const Json& undecided : CtlJson({"txn", "list"})) Commit(undecided.at("id"));
    Send("new");
    EXPECT_THAT(Each(ReceiveAll(), "body"),
                ElementsAre("moved", "committed", "pending", "parked", "new"));
    EXPECT_THAT(ReceiveAll("refunds"), IsEmpty());
    EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes"}).at("redriven"), 1);
    EXPECT_THAT(Each(ReceiveAll("refunds"), "body"), ElementsAre("dead"));
    const Json steps = CtlJson({"receive", "steps", "-g", "billing", "-n", "2", "--wait", "1m"});
    EXPECT_THAT(Each(steps, "body"), ElementsAre("first", "behind"));
    EXPECT_EQ(broker_.Stop(), 0);
  }

  const int current_format_ = FormatOnDisk();
};

TEST_F(Formats, EveryFormatUpToTheCurrentOneOpensWhole) {
  broker_.Stop();
  ASSERT_GE(current_format_, kFirstFormatWithXa);
  for (int format = 1; format <= current_format_; ++format) {
    ExpectOpensWhole(SourcePath("tests/compat/format-" + std::to_string(format)), format);
  }
}

// With ESCROW_NEW_SAMPLE=DIR, the sample is kept there.
TEST_F(Formats, ThisBuildWritesTheSameSample) {
  WriteSample();
  ASSERT_EQ(broker_.Stop(), 0);
  const char* kept = std::getenv("ESCROW_NEW_SAMPLE");
  const fs::path sample = kept != nullptr ? kept : scratch_.path() / "sample";
  ASSERT_NO_FATAL_FAILURE(KeepSample(sample));
  ExpectOpensWhole(sample, current_format_);
}

// The records of queues have a sample of their own, in format 3.
class QueueFormats : public Formats {
 protected:
  // The group reads the topic of its name.
  v1::Reply Consume(const std::string& name, const std::string& verb,
                    const std::string& fields) const {
    return AskOnStream(broker_.address(),
                       absl::Substitute("$0 { group: '$1' $2 }", verb, name, fields));
  }

  void WriteQueues(const std::string& name) const {
    const std::string topic = "topic: '" + name + "' ";
    const auto send = [&](int queue, const std::string& body) {
      Ask(&v1::Broker::Stub::Send,
          absl::Substitute("messages { $0 queue: $1 body: '$2' }", topic, queue, body));
    };
    CtlText({"topic", "create", name, "--queues", "3"});
    send(2, "owed");
    CtlText({"topic", "set", name, "--queues", "2"});
    send(1, "failed");
    const auto topic_id = Consume(name, "pull_queue", topic).pull_queue().topic_id();
    CtlText({"group", "seek", name, "--topic", name, "--to-start", "--yes"});
    Consume(name, "pull_queue", topic + "queue: 1");
    Consume(
        name, "send_back",
        absl::Substitute("place { topic_id: $0 offset: 1 } max_retries: 1 delay_ms: 0", topic_id));
    Consume(name, "queue_offsets", topic + "commits { key: 1 value: 2 }");
    Consume(name, "lock_queues", topic + "client_id: 'holder' queues: 1");
  }

  void ExpectQueuesKept(const std::string& name) const {
    const std::string topic = "topic: '" + name + "' ";
    EXPECT_THAT(Consume(name, "lock_queues", topic + "client_id: 'other' queues: [0, 1]")
                    .lock_queues()
                    .queues(),
                ElementsAre(0));
    EXPECT_EQ(CtlJson({"topic", "show", name}).at("queues"), 2);
    EXPECT_EQ(Progress(name).at("lag"), 1);
    EXPECT_THAT(Each(Progress(name).at("queues"), "offset"), ElementsAre(0, 2, 0));
    EXPECT_FALSE(Consume(name, "pull_queue", topic + "queue: 1 offset: 2").pull_queue().moved());
    EXPECT_TRUE(Consume(name, "pull_queue", topic + "queue: 2 offset: 2").pull_queue().moved());
    const auto first_of = [&](const std::string& fields) {
      return Consume(name, "pull_queue", fields).pull_queue().deliveries().at(0).stored();
    };
    EXPECT_EQ(first_of(topic + "queue: 2").message().body(), "owed");
    const v1::StoredMessage retry = first_of("topic: '%RETRY%" + name + "'");
    EXPECT_EQ(std::tuple(retry.message().body(), retry.retries(), retry.retry_of_offset()),
              std::tuple("failed", 1, 1));
  }

  void ExpectQueuesOpenWhole(const fs::path& sample) {
    ReplaceDirectory(broker_.data_dir(), sample);
    ExpectWholeLog();
    Restart({"--retention", "36500d"});
    for (const char* name : {"early", "late"}) ExpectQueuesKept(name);
  }
};

TEST_F(QueueFormats, TheSampleOpensWhole) {
  broker_.Stop();
  ExpectQueuesOpenWhole(SourcePath("tests/compat/format-3-queues"));
}

TEST_F(QueueFormats, ThisBuildWritesTheSameSample) {
  Restart({"--retention-size", "64KiB", "--segment-size", "8KiB"});
  WriteQueues("early");
  TurnOver();
  Restart({});
  WriteQueues("late");
  ASSERT_EQ(broker_.Stop(), 0);
  const char* kept = std::getenv("ESCROW_NEW_SAMPLE");
  const fs::path sample = kept != nullptr ? kept : scratch_.path() / "sample";
  ASSERT_NO_FATAL_FAILURE(KeepSample(sample));
  ExpectQueuesOpenWhole(sample);
}

}  // namespace
}  // namespace escrow::testing
