// The real runtime on real files, with the broker's own threads and without gRPC, for TSan to
// watch.
#include "broker/host/loop/threads.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "broker/host/os/clock.h"
#include "broker/runtime/runtime.h"
#include "tests/support/temp_dir.h"
#include "tests/support/wait.h"

namespace escrow::host {
namespace {

using runtime::Lane;

class PlainEventLoop final : public EventLoop {
 public:
  void Post(Task task) override {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(task));
    has_tasks_.notify_one();
  }

  std::vector<Task> Poll(core::Deadline deadline) {
    std::unique_lock lock(mutex_);
    has_tasks_.wait_until(lock, deadline, [&] { return !posted_.empty(); });
    return std::exchange(posted_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::vector<Task> posted_;
};

// One run of a broker, with one session.
class ThreadedBroker final : private runtime::EffectSink, private runtime::Executor {
 public:
  explicit ThreadedBroker(const std::filesystem::path& directory)
      : index_(storage::OpenLevelDb(directory / "index").value()) {
    runtime::Options options{.log = {.directory = directory / "log", .segment_size = 4096},
                             .retention = {.age = core::Millis(1)},
                             .checkpoint_every = 4096,
                             .index_period = core::Millis(1)};
    options.core.check_after = core::Millis(0);
    runtime_ = runtime::Runtime::Recover({storage::PosixFileSystem(), *index_, *this, *this},
                                         options, Now())
                   .value();
    runtime_->OpenSession(kSession, "test", /*principal=*/nullptr);
    threads_.SetLoopBusy(true);
  }

  void Execute(const std::string& text) {
    v1::Command command;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &command)) << text;
    ++unanswered_;
    runtime_->Execute(kSession, command);
  }

  // Until all commands are answered, too.
  [[nodiscard]] bool RunUntil(absl::FunctionRef<bool()> done) {
    for (const core::Deadline give_up = Now().steady + testing::kPatience;
         Now().steady < give_up;) {
      runtime_->Step();
      threads_.ScheduleChecks(*runtime_);
      if (unanswered_ == 0 && done()) return true;
      std::vector<EventLoop::Task> tasks = loop_.Poll(std::min(give_up, runtime_->NextDeadline()));
      runtime_->SetTime(Now());
      for (EventLoop::Task& task : tasks) task();
    }
    return false;
  }

  void Stop() {
    runtime_->Drain();
    EXPECT_TRUE(RunUntil([&] { return runtime_->IsSettled(); }));
    threads_.Stop();
    EXPECT_EQ(runtime_->failure(), absl::OkStatus());
    EXPECT_EQ(runtime_->Close(), absl::OkStatus());
  }

  std::vector<v1::Check> checks;
  std::vector<v1::Delivery> deliveries;
  std::set<Lane> lanes;

 private:
  static constexpr core::SessionId kSession{1};

  // Even the reads that the loop would do itself go to a thread.
  void Submit(runtime::Job job) override {
    if (job.lane == Lane::kWarmRead) job.lane = Lane::kColdRead;
    lanes.insert(job.lane);
    threads_.Submit(std::move(job));
  }

  void Deliver(runtime::Effect&& effect) override {
    loop_.Post([this, bytes = effect.charged_bytes] { runtime_->Sent(kSession, bytes); });
    if (const auto* check = std::get_if<v1::Check>(&effect.message))
      return checks.push_back(*check);
    const v1::Reply& reply = std::get<v1::Reply>(effect.message);
    EXPECT_FALSE(reply.has_error()) << reply.error().message();
    const auto& pulled = reply.pull().deliveries();
    deliveries.insert(deliveries.end(), pulled.begin(), pulled.end());
    --unanswered_;
  }

  const std::unique_ptr<storage::KeyValueStore> index_;
  PlainEventLoop loop_;
  std::unique_ptr<runtime::Runtime> runtime_;
  // Last, so that every job has ended before the runtime does.
  Threads threads_{loop_};
  int unanswered_ = 0;
};

constexpr const char* kPull = "pull { group: 'billing' topic: 'orders' lease_ms: 600000 }";

// Has each half decided by a check-back: those with even numbers commit.
void PrepareAndAnswer(ThreadedBroker& broker, int number) {
  const std::string body(500, static_cast<char>('a' + (number % 26)));
  broker.Execute(absl::StrCat("prepare { group: 'shop' messages { topic: 'orders' tag: '", number,
                              "' body: '", body, "' } }"));
  ASSERT_TRUE(broker.RunUntil([&] { return !broker.checks.empty(); }));
  const v1::Check check = std::exchange(broker.checks, {}).front();
  ASSERT_EQ(check.messages(0).message().body(), body);
  broker.Execute(absl::StrCat("answer { id: '", check.id(), "' outcome: OUTCOME_",
                              number % 2 == 0 ? "COMMIT" : "ROLLBACK", " }"));
}

std::filesystem::path OldestSegmentIn(const std::filesystem::path& directory) {
  return *std::set<std::filesystem::path>(std::filesystem::directory_iterator(directory / "log"),
                                          {})
              .begin();
}

TEST(ThreadsTest, SyncsChecksReadsIndexingAndRetentionRunBesideTheLoop) {
  const testing::TempDir directory;
  {
    ThreadedBroker broker(directory.path());
    broker.Execute(
        "register_producer { group: 'shop' max_checks_in_flight: 8 "
        "check_timeout_ms: 60000 }");
    broker.Execute(kPull);
    ASSERT_TRUE(broker.RunUntil([] { return true; }));
    const std::filesystem::path first_segment = OldestSegmentIn(directory.path());

    std::vector<std::string> committed;
    std::vector<std::string> delivered;
    for (int number = 0; number < 60; ++number) {
      ASSERT_NO_FATAL_FAILURE(PrepareAndAnswer(broker, number));
      if (number % 2 == 0) committed.push_back(std::to_string(number));
      broker.Execute(kPull);
      ASSERT_TRUE(broker.RunUntil([] { return true; }));
      for (const v1::Delivery& delivery : std::exchange(broker.deliveries, {})) {
        delivered.push_back(delivery.stored().message().tag());
        broker.Execute("ack { receipts: '" + delivery.receipt() + "' }");
      }
    }
    EXPECT_EQ(delivered, committed);
    EXPECT_TRUE(broker.RunUntil([&] { return !std::filesystem::exists(first_segment); }));
    EXPECT_THAT(broker.lanes,
                ::testing::ElementsAre(Lane::kLog, Lane::kIndex, Lane::kColdRead, Lane::kCheck));
    broker.Execute("send { messages { topic: 'orders' tag: 'owed' } }");
    broker.Stop();
  }
  ThreadedBroker restarted(directory.path());
  restarted.Execute(kPull);
  ASSERT_TRUE(restarted.RunUntil([] { return true; }));
  ASSERT_EQ(restarted.deliveries.size(), 1U);
  EXPECT_EQ(restarted.deliveries.front().stored().message().tag(), "owed");
  restarted.Stop();
}

TEST(ThreadsTest, TheLoopLeavesSyncsToTheLogsThreadOnlyWhileTheDiskIsSlow) {
  PlainEventLoop loop;
  Threads threads(loop);
  const auto syncs_inline = [&](core::Millis takes) {
    bool done = false;
    threads.Submit({.lane = Lane::kLog,
                    .bytes = 1024,
                    .work = [takes] { std::this_thread::sleep_for(takes); },
                    .then = [&] { done = true; }});
    if (threads.RunInlineJob()) return true;
    for (EventLoop::Task& task : loop.Poll(Now().steady + testing::kPatience)) task();
    EXPECT_TRUE(done);
    return false;
  };
  for (int sync = 0; sync < 4; ++sync) EXPECT_TRUE(syncs_inline(core::Millis(1)));
  EXPECT_FALSE(syncs_inline(core::Millis(1)));
  EXPECT_TRUE(testing::WaitUntil([&] { return syncs_inline(core::Millis(0)); }));
}

}  // namespace
}  // namespace escrow::host
