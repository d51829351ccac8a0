// send, receive, topic and group.
#include <filesystem>
#include <fstream>

#include "absl/strings/escaping.h"
#include "escrow/producer.h"
#include "tests/support/fault_proxy.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

TEST_F(Escrowctl, MessageArrivesWithItsTagKeysAndProperties) {
  const Json sent = CtlJson({"send", "orders", "注文", "--tag", "placed", "--key", "17", "-k",
                             "[a,b]", "--property", "query=a=b", "-p", "empty="});
  const Json received = ReceiveAll();
  ASSERT_EQ(received.size(), 1);
  EXPECT_EQ(received[0].at("id"), sent.at("id"));
  EXPECT_EQ(received[0].at("body"), "注文");
  EXPECT_EQ(received[0].at("tag"), "placed");
  EXPECT_EQ(received[0].at("keys"), Json::array({"17", "[a,b]"}));
  EXPECT_EQ(received[0].at("properties"), Json::parse(R"({"query": "a=b", "empty": ""})"));
  EXPECT_EQ(received[0].at("offset"), 0);
  EXPECT_EQ(received[0].at("attempt"), 1);
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(Escrowctl, BodyThatLooksLikeSyntaxIsSentAsItIs) {
  const std::vector<Json> bodies = {"", "txn", "send", "[1,2]", "{}", "%%", "-", "-5", "a=b"};
  for (const Json& body : bodies) CtlText({"send", "orders", body}, "not the body");
  EXPECT_EQ(Each(ReceiveAll(), "body"), bodies);

  for (const char* body : {"--json", "++", "--"}) CtlText({"send", "orders", "--", body});
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("--json", "++", "--"));
}

TEST_F(Escrowctl, BinaryBodySurvivesFromFileAndStandardInput) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  const TempDir dir;
  WriteFile(dir.path() / "body", bytes);
  CtlText({"send", "orders", "--file", dir.path() / "body"});
  CtlText({"send", "orders"}, bytes);

  EXPECT_EQ(CtlText({"receive", "orders", "--group", "billing", "--raw"}), bytes);
  const Json second = ReceiveAll().at(0);
  EXPECT_FALSE(second.contains("body"));
  EXPECT_EQ(second.at("body_base64"), absl::Base64Escape(bytes));
}

TEST_F(Escrowctl, LargestBodyPassesAndOneByteMoreIsRefused) {
  const std::string largest(kMaxBodyBytes, 'x');
  CtlText({"send", "orders"}, largest);
  EXPECT_THAT(Ctl({"send", "orders"}, largest + "x"), FailsWith(1, "4MiB"));
  EXPECT_LT(CtlText({"topic", "read", "orders"}).size(), 1000);
  EXPECT_TRUE(CtlText({"receive", "orders", "--group", "billing", "--raw"}) == largest);
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("messages"), 1);
}

TEST_F(Escrowctl, BrokersRefusalsExitWithOne) {
  EXPECT_THAT(Ctl({"send", "no spaces", "x"}), FailsWith(1, "no spaces"));
  EXPECT_THAT(Ctl({"send", "RMQ_SYS_TRANS_HALF_TOPIC", "x"}), FailsWith(1, "RMQ_SYS_"));
  EXPECT_THAT(Ctl({"receive", "RMQ_SYS_TRANS_HALF_TOPIC", "-g", "g"}), FailsWith(1, "RMQ_SYS_"));
  EXPECT_THAT(Ctl({"topic", "show", "absent"}), FailsWith(1, "absent"));
  EXPECT_THAT(Ctl({"topic", "read", "absent", "--json"}), FailsWith(1, "absent"));
  EXPECT_THAT(Ctl({"group", "show", "nobody"}), FailsWith(1, "nobody"));
  EXPECT_THAT(CtlJson({"topic", "list"}), IsEmpty());
}

TEST_F(Escrowctl, RetryKeyMakesARepeatHarmless) {
  const Args send = {"send", "orders", "once", "--retry-key", "order-17"};
  EXPECT_EQ(CtlJson(send), CtlJson(send));
  EXPECT_EQ(ReceiveAll().size(), 1);
}

TEST_F(Escrowctl, ReceiveTakesNoMoreThanItsCount) {
  for (const char* body : {"a", "b", "c"}) CtlText({"send", "orders", body});
  EXPECT_THAT(Each(CtlJson({"receive", "orders", "-g", "billing", "--count", "2"}), "body"),
              ElementsAre("a", "b"));
  const Json rest = ReceiveAll();
  EXPECT_THAT(Each(rest, "body"), ElementsAre("c"));
  EXPECT_THAT(Each(rest, "attempt"), ElementsAre(1));
}

TEST_F(Escrowctl, ReceiveWaitsForAMessage) {
  CtlText({"group", "create", "billing", "--topic", "orders"});
  const Process receiver(
      CtlCommand(broker_.address(), {"receive", "orders", "-g", "billing", "--wait", "1h"}));
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "list"}).at(0).at("waiting_pulls") == 1; }));
  CtlText({"send", "orders", "at last"});
  EXPECT_EQ(receiver.Wait(), 0);
  EXPECT_THAT(receiver.out(), HasSubstr("at last"));
}

TEST_F(Escrowctl, LostConnectionExitsWithThree) {
  CtlText({"group", "create", "billing", "--topic", "orders"});
  FaultProxy proxy(broker_.address());
  const Process receiver(
      CtlCommand(proxy.address(), {"receive", "orders", "-g", "billing", "--wait", "1h"}));
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "list"}).at(0).at("waiting_pulls") == 1; }));
  proxy.Cut();
  EXPECT_EQ(receiver.Wait(), 3);
  EXPECT_THAT(receiver.err(), HasSubstr("lost the connection"));
}

TEST_F(Escrowctl, NoAckGivesTheMessageBack) {
  CtlText({"send", "orders", "again"});
  const Args receive = {"receive", "orders", "-g",     "billing", "--no-ack",
                        "--lease", "1h",     "--wait", "1m"};
  EXPECT_THAT(Each(CtlJson(receive), "attempt"), ElementsAre(1));
  EXPECT_THAT(Each(CtlJson(receive), "attempt"), ElementsAre(2));
  EXPECT_EQ(CtlJson({"group", "show", "billing"}).at("lag"), 1);
}

TEST_F(Escrowctl, MessageThatCannotBeWrittenOutIsNotAcknowledged) {
  CtlText({"send", "orders", "precious"});
  const Args receive = {"receive", "orders", "-g", "billing", "--lease", "1h", "--wait", "1m"};
  Args onto_full_disk = CtlCommand(broker_.address(), receive);
  onto_full_disk.insert(onto_full_disk.begin(), {"sh", "-c", R"(exec "$@" >/dev/full)", "sh"});
  EXPECT_THAT(RunProcess(onto_full_disk), FailsWith(1, "cannot write the output"));
  Args onto_nothing = CtlCommand(broker_.address(), receive);
  onto_nothing.insert(onto_nothing.begin(), {"sh", "-c", R"(exec "$@" >&-)", "sh"});
  EXPECT_THAT(RunProcess(onto_nothing), FailsWith(2, "standard output is closed"));
  EXPECT_THAT(Each(CtlJson(receive), "body"), ElementsAre("precious"));
}

TEST_F(Escrowctl, DamagedMessageIsNamedAndTheOthersStillArrive) {
  for (const char* body : {"before", "this one rots", "after"}) CtlText({"send", "orders", body});
  // After a restart, bodies come from the disk.
  ASSERT_EQ(broker_.Stop(), 0);
  broker_.Start();
  for (const auto& segment : std::filesystem::directory_iterator(broker_.data_dir() / "log")) {
    const std::size_t at = ReadFile(segment).find("this one rots");
    if (at == std::string::npos) continue;
    std::fstream(segment.path(), std::ios::in | std::ios::out)
        .seekp(static_cast<std::streamoff>(at))
        .put('T');
  }

  const std::vector<Args> commands = {
      {"topic", "read", "orders", "--json"},
      {"receive", "orders", "-g", "billing", "--count", "0", "--wait", "0", "--json"}};
  for (const Args& args : commands) {
    const ProcessResult result = Ctl(args);
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.err, HasSubstr("Offset 1 is damaged"));
    EXPECT_THAT(Each(Json::parse(result.out), "body"), ElementsAre("before", "after"));
  }
  EXPECT_EQ(CtlJson({"group", "show", "billing"}).at("lag"), 1);
}

TEST_F(Escrowctl, CreatesListsAndShowsTopics) {
  EXPECT_EQ(CtlJson({"topic", "create", "orders"}).at("created"), true);
  EXPECT_EQ(CtlJson({"topic", "create", "orders"}).at("created"), false);
  CtlText({"send", "list", "x"});
  CtlText({"send", "orders", "x"});
  SendHalf();

  EXPECT_THAT(Each(CtlJson({"topic", "list"}), "name"), ElementsAre("list", "orders"));
  EXPECT_THAT(CtlText({"topic", "list", "--hidden"}), HasSubstr("RMQ_SYS_TRANS_OP_HALF_TOPIC"));
  EXPECT_EQ(CtlJson({"topic", "show", "list"}).at("name"), "list");
  const Json orders = CtlJson({"topic", "show", "orders"});
  EXPECT_EQ(orders.at("messages"), 1);
  EXPECT_EQ(orders.at("pending"), 1);
}

TEST_F(Escrowctl, GroupsStartWhereAskedAndShowTheirLag) {
  for (const char* body : {"a", "b", "c"}) CtlText({"send", "orders", body});
  CtlText({"send", "refunds", "r"});
  EXPECT_EQ(CtlJson({"group", "create", "all", "--topic", "orders"}).at("created"), true);
  EXPECT_EQ(CtlJson({"group", "create", "all", "--topic", "orders", "--from-end"}).at("created"),
            false);
  CtlText({"group", "create", "all", "--topic", "refunds"});
  CtlText({"group", "create", "late", "--topic", "orders", "--offset", "2"});
  CtlText({"group", "create", "new", "--topic", "orders", "--from-end"});

  EXPECT_THAT(Each(CtlJson({"group", "list"}), "lag"), ElementsAre(3, 1, 1, 0));
  EXPECT_EQ(CtlJson({"group", "show", "all"}).at("lag"), 4);
  EXPECT_THAT(CtlText({"topic", "show", "orders"}), ContainsRegex("late +orders +1 "));
}

TEST_F(Escrowctl, ReplaysByOffsetAndTimeWithoutMakingAGroup) {
  auto producer = Producer::Connect({.brokers = {broker_.address()}, .group = "shop"}).value();
  for (int batch = 0; batch < 3; ++batch) {
    ASSERT_TRUE(producer.SendBatch(std::vector<Message>(400, {.topic = "orders"})).ok());
  }
  const auto offsets = [this](Args flags) {
    flags.insert(flags.begin(), {"topic", "read", "orders"});
    return Each(CtlJson(flags), "offset");
  };
  const std::vector<Json> all = offsets({"--limit", "0"});
  ASSERT_EQ(all.size(), 1200);
  EXPECT_EQ(all.back(), 1199);
  EXPECT_THAT(offsets({"--offset", "7", "--limit", "2"}), ElementsAre(7, 8));
  EXPECT_THAT(offsets({"--since", "1h", "--limit", "1"}), ElementsAre(0));
  EXPECT_THAT(offsets({"--since", "2200-01-01T00:00:00Z"}), IsEmpty());
  EXPECT_THAT(Ctl({"topic", "read", "orders", "--offset", std::to_string(UINT64_MAX)}),
              FailsWith(1, "1200"));
  EXPECT_THAT(Ctl({"topic", "read", "orders"}).err, HasSubstr("--offset 100"));
  EXPECT_THAT(CtlJson({"group", "list"}), IsEmpty());
}

TEST_F(Escrowctl, ReadsTheHiddenTopics) {
  const std::string id = SendHalf();
  CtlText({"txn", "rollback", id, "--yes"});
  const Json halves = CtlJson({"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"});
  EXPECT_THAT(Each(halves, "id"), ElementsAre(id));
  EXPECT_THAT(Each(halves, "topic"), ElementsAre("orders"));
  const Json ops = CtlJson({"topic", "read", "RMQ_SYS_TRANS_OP_HALF_TOPIC"});
  EXPECT_THAT(Each(ops, "transaction_id"), ElementsAre(id));
  EXPECT_THAT(Each(ops, "kind"), ElementsAre("rolled_back"));
}

}  // namespace
}  // namespace escrow::testing
