// The runtime of a cluster's leader, whose replicas the test plays.
#include <google/protobuf/text_format.h>

#include "broker/runtime/recovery.h"
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class LeadingTest : public ::testing::Test, public runtime::Executor, public runtime::EffectSink {
 protected:
  static constexpr SessionId kClient{1};

  LeadingTest() {
    runtime::Options options{.log = {.directory = "log"}};
    options.log.segment_size = 16 * kKiB;
    options.retention.size = 128 * kKiB;
    runtime::RecoveredLog opened =
        runtime::OpenLog(disk_, store_, options.log, now_.wall_ms).value();
    leader = runtime::Runtime::Lead(
                 {disk_, store_, *this, *this}, options,
                 std::make_unique<runtime::Replayer>(opened.log, store_, opened.mark), now_)
                 .value();
    leader->OpenSession(kClient, "client", nullptr);
  }

  void Run(const std::string& text) {
    v1::Command command;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &command));
    leader->Execute(kClient, command);
    Settle();
  }

  void Settle() {
    for (bool has_changed = true; has_changed;) {
      const runtime::GroupCommit& commits = leader->commits();
      const std::uint64_t round = commits.round();
      leader->Confirm(echoes_rounds ? round : 0, commits.durable());
      leader->Step();
      has_changed = !jobs_.empty() || commits.round() != round;
      for (runtime::Job& job : std::exchange(jobs_, {})) {
        job.work();
        job.then();
      }
    }
  }

 private:
  void Submit(runtime::Job job) override { jobs_.push_back(std::move(job)); }
  void Deliver(core::Effect&& effect) override {
    if (const auto& reply = std::get<v1::Reply>(effect.message); reply.has_pull())
      pulled = reply.pull();
  }

  SimulatedDisk disk_;
  ModelStore store_;
  const core::Moment now_{.wall_ms = 1'800'000'000'000, .steady = core::Deadline(1h)};
  std::deque<runtime::Job> jobs_;

 protected:
  std::unique_ptr<runtime::Runtime> leader;
  // Whether the replicas, which sync all at once, also say which round they have heard of.
  bool echoes_rounds = true;
  std::optional<v1::PullResponse> pulled;
};

TEST_F(LeadingTest, AReplyThatWaitsForItsRoundKeepsItsBodiesFromBeingDeleted) {
  Run("create_group { group: 'filler' topic: 'filler' }");
  Run("configure_group { group: 'filler' settings { let_expire: true } }");
  Run("send { messages { topic: 't' body: 'owed' } }");
  echoes_rounds = false;
  Run("pull { group: 'g' topic: 't' }");
  for (int i = 0; i < 40; ++i) {
    Run("send { messages { topic: 'filler' body: '" + std::string(4000, 'x') + "' } }");
  }
  ASSERT_GT(leader->state().floor, LogPosition{});
  ASSERT_FALSE(pulled.has_value());
  echoes_rounds = true;
  Settle();
  ASSERT_TRUE(pulled.has_value());
  EXPECT_THAT(BodiesOf(pulled->deliveries()), ElementsAre("owed"));
}

}  // namespace
}  // namespace escrow::testing
