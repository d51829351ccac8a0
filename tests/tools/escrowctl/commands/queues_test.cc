// Queues, and the groups that read by them, as operators meet them.
#include "absl/strings/substitute.h"
#include "tests/tools/escrowctl/data_fixture.h"
#include "tests/tools/escrowctl/queue_client.h"

namespace escrow::testing {
namespace {

class CtlQueues : public DataTest {
 protected:
  v1::Reply Consume(const std::string& verb, const std::string& fields) const {
    return AskOnStream(broker_.address(), verb + " { group: 'shipping' " + fields + " }");
  }
  void CommitTo(int queue, int offset) const {
    Consume("queue_offsets",
            absl::Substitute("topic: 'orders' commits { key: $0 value: $1 }", queue, offset));
  }
};

TEST_F(CtlQueues, ATopicsNumberOfQueuesIsSetAndShown) {
  CtlText({"topic", "create", "orders", "--queues", "8"});
  EXPECT_EQ(CtlJson({"topic", "create", "orders", "--queues", "8"}).at("created"), false);
  EXPECT_THAT(Ctl({"topic", "create", "orders", "--queues", "2"}),
              FailsWith(1, "exists already, with 8 queues"));
  Send("m");
  EXPECT_THAT(CtlText({"topic", "set", "orders", "--queues", "2"}),
              ContainsRegex("Queues +2 for new messages; consumers read 8\n"));
  const Json listed = CtlJson({"topic", "list", "--hidden"});
  EXPECT_THAT(Each(listed, "queues"), ElementsAre(nullptr, nullptr, 2));
  EXPECT_EQ(listed.back().at("read_queues"), 8);
  EXPECT_THAT(CtlText({"topic", "list"}), ContainsRegex("QUEUES.*\norders +1 +0 +0 +0 +2 "));

  EXPECT_THAT(Ctl({"topic", "set", "ordres", "--queues", "2"}), FailsWith(1, "ordres"));
  EXPECT_THAT(Ctl({"topic", "set", "orders", "--queues", "0"}), FailsWith(2, "at least 1"));
  EXPECT_THAT(Ctl({"topic", "set", "orders"}), FailsWith(2, "--queues"));
  EXPECT_THAT(Ctl({"topic", "create", "wide", "--queues", "1025"}), FailsWith(1, "1024"));
  EXPECT_THAT(Each(CtlJson({"topic", "list"}), "name"), ElementsAre("orders"));
}

TEST_F(CtlQueues, AGroupShowsEachQueueAndItsRetries) {
  CtlText({"topic", "create", "orders", "--queues", "2"});
  for (int i = 0; i < 5; ++i) Send("m");
  const auto pulled = Consume("pull_queue", "topic: 'orders' queue: 1").pull_queue();
  Consume("send_back", absl::Substitute("place { topic_id: $0 offset: 1 } max_retries: 1 "
                                        "delay_ms: 3600000",
                                        pulled.topic_id()));
  CommitTo(1, 4);

  const Json topics = CtlJson({"group", "show", "shipping"}).at("topics");
  EXPECT_THAT(Each(topics, "topic"), ElementsAre("%RETRY%shipping", "orders"));
  EXPECT_THAT(Each(topics, "by_queue"), ElementsAre(true, true));
  EXPECT_THAT(Each(topics, "lag"), ElementsAre(1, 3));
  EXPECT_THAT(Each(topics, "retrying"), ElementsAre(1, 0));
  EXPECT_EQ(topics.back().at("queues"), Json::parse(R"([{"queue": 0, "offset": 0, "lag": 3},
                                                        {"queue": 1, "offset": 4, "lag": 0}])"));
  EXPECT_THAT(CtlText({"group", "show", "shipping"}),
              AllOf(ContainsRegex("shipping +orders +3 +- +0 +- .* queue +-\n"),
                    ContainsRegex("\norders +1 +4 +0\n")));
  EXPECT_THAT(Each(CtlJson({"status"}).at("behind"), "activity"),
              ElementsAre("consuming", "retrying"));
}

TEST_F(CtlQueues, AGroupShowsWhatItsFilterHasSkipped) {
  CtlText({"topic", "create", "orders", "--queues", "1"});
  for (int i = 0; i < 3; ++i) Send("m");
  Consume("pull_queue", "topic: 'orders' wait_ms: 60000 filter { tags: 'red' }");
  EXPECT_THAT(CtlText({"group", "show", "shipping"}), ContainsRegex("\norders +3 [^\n]*red"));
}

TEST_F(CtlQueues, ARepairSaysWhichCommitsItUndoesAndMovesTheConsumersBack) {
  CtlText({"topic", "create", "orders", "--queues", "1"});
  for (const char* body : {"done", "again"}) Send(body);
  CommitTo(0, 1);
  const std::string damaged = Send("lost");
  CommitTo(0, 3);
  broker_.Stop();
  Spoil(PositionOf("sent", damaged));
  EXPECT_EQ(LogJson({"repair", "--yes"}).at("plan").at("cut").at("acks"),
            Json::parse(R"([{"group": "shipping", "topic": "orders", "first": 1, "last": 2}])"));

  // Offset 2 is now another message's, which the consumer's old offset must not pass.
  Restart({});
  Send("new");
  CommitTo(0, 3);
  CtlText({"resume"});
  CommitTo(0, 3);
  const auto moved = Consume("pull_queue", "topic: 'orders' offset: 3").pull_queue();
  EXPECT_TRUE(moved.moved());
  EXPECT_EQ(moved.next_offset(), 1);
  EXPECT_EQ(Consume("pull_queue", "topic: 'orders' offset: 1").pull_queue().deliveries_size(), 2);
}

}  // namespace
}  // namespace escrow::testing
