#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class RecoveryTest : public BrokerTest {
 protected:
  RecoveryTest() {
    options.log.segment_size = 16 * kKiB;
    options.checkpoint_every = 8 * kKiB;
  }

  // Leaves every kind of state behind, across many segments and checkpoints.
  void MakeHistory() {
    Producer producer = Register("shop", 0);
    for (int i = 0; i < 200; ++i) {
      const std::string id = ids.emplace_back(Prepare(producer, std::string(300, 'x')));
      if (i % 5 < 3) Commit(id);
      if (i % 5 == 3) Rollback(id);
      for (const v1::Delivery& delivery : Pull()) {
        if (i % 4 != 0) Ack(delivery);
      }
      Advance(20ms);
    }
  }

  std::string Observe() {
    std::string seen;
    const auto look = [&](v1::Reply reply) {
      reply.clear_request_id();
      seen += reply.DebugString();
    };
    for (const char* command : {"list_transactions {}", "list_topics { include_hidden: true }",
                                "list_groups {}", "read { topic: 't' max_messages: 500 }"}) {
      look(Call(command));
    }
    for (const std::string& id : ids) look(Call("get_transaction { id: '$0' }", id));
    return seen;
  }

  std::vector<std::string> ids;
};

TEST_F(RecoveryTest, TheStateIsTheSameAfterAPowerCutWithOrWithoutTheIndex) {
  MakeHistory();
  const std::string before = Observe();
  Restart();
  EXPECT_EQ(Observe(), before);
  store.rows.clear();
  Restart();
  EXPECT_EQ(Observe(), before);
}

TEST_F(RecoveryTest, ARestartReadsOnlyFromTheLastCheckpoint) {
  Call("send { retry_key: 'only in the first segment' messages { topic: 't' } }");
  MakeHistory();
  DamageText("only in the first segment");
  Restart();
  store.rows.clear();
  EXPECT_THAT(TryRestart().ToString(), HasSubstr("00000000000000000000.log at offset"));
}

TEST_F(RecoveryTest, ACheckpointInChunksIsRightThoughTransactionsEndMeanwhile) {
  options.checkpoint_every = kGiB;
  Restart();
  Producer producer = Register("shop", 0);
  for (int i = 0; i < 9000; ++i) {
    Post(admin, "prepare { id: '" + producer.NextId() + "' messages { topic: 't' } }");
  }
  Advance(2s);
  options.checkpoint_every = kKiB;
  before_each_step = [&, step = 0]() mutable {
    if (++step > 4) return;
    for (const int sequence : {step, 5000 + step, 9000 - step}) {
      Post(admin, absl::Substitute("decide { id: '$0-$1' outcome: OUTCOME_COMMIT }", producer.id,
                                   sequence));
    }
  };
  Restart();
  Advance(2s);
  ASSERT_GT(storage::Index(store).StoredMark().value()->checkpoint, LogPosition{});
  Restart();
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().topic().pending(), 9000 - 12);
  EXPECT_THAT(Drain(), SizeIs(12));
}

TEST_F(RecoveryTest, AnIndexThatLostEntriesFailsInsteadOfSkippingMessages) {
  Send("a");
  Advance(2s);
  std::erase_if(store.rows, [](const auto& row) { return row.first.starts_with("rt"); });
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' }"), IsRefused(v1::Error::RETRY_LATER, "index"));
  EXPECT_TRUE(absl::IsDataLoss(broker->failure()));
}

TEST_F(RecoveryTest, ALogThatIsShorterThanItsIndexIsRefused) {
  MakeHistory();
  Advance(2s);
  ASSERT_EQ(disk.Remove("log/" + disk.List("log")->back()), absl::OkStatus());
  ASSERT_EQ(disk.SyncDirectory("log"), absl::OkStatus());
  EXPECT_THAT(TryRestart().ToString(), HasSubstr("known to have gone further"));
}

}  // namespace
}  // namespace escrow::testing
