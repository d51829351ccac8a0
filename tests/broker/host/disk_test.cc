// Retention and a full disk, with a real broker on a real file system.
#include <fcntl.h>

#include <filesystem>

#include "common/units.h"
#include "storage/index/key_value_store.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/host/wire_client.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::uint64_t BytesUnder(const fs::path& directory) {
  std::uint64_t bytes = 0;
  for (const auto& file : fs::recursive_directory_iterator(directory)) {
    std::error_code gone;
    if (const std::uint64_t size = file.file_size(gone); !gone) bytes += size;
  }
  return bytes;
}

// LevelDB's files have some megabytes of slack, so at this scale its rows say more than their size.
std::size_t CountIndexRows(const BrokerProcess& stopped) {
  std::size_t rows = 0;
  const auto count = [&](absl::string_view /*key*/, absl::string_view /*value*/) {
    ++rows;
    return true;
  };
  EXPECT_THAT(storage::OpenLevelDb(stopped.data_dir() / "index").value()->Scan("", count),
              Succeeds());
  return rows;
}

// Acknowledges all that the group is owed now, and gives the numbers.
std::vector<int> DrainOrders(Consumer& consumer) {
  std::vector<int> numbers;
  while (true) {
    const Pulled pulled = consumer.Pull("orders", {.max_messages = 4096, .wait = {}}).value();
    if (pulled.deliveries.empty()) return numbers;
    for (const Delivery& order : pulled.deliveries) numbers.push_back(NumberOf(order.message()));
    EXPECT_THAT(consumer.Ack(ReceiptsOf(pulled)), Succeeds());
  }
}

struct Filled {
  std::vector<int> sent;
  absl::Status refusal;
};

Filled SendUntilRefused(Producer& producer, std::size_t size) {
  constexpr int kMostSends = 2000;
  Filled filled;
  for (int number = 0; number < kMostSends; ++number) {
    filled.refusal = producer.Send(NumberedOrder(number, size)).status();
    if (!filled.refusal.ok()) break;
    filled.sent.push_back(number);
  }
  return filled;
}

TEST(DiskTest, UseStaysBoundedUnderLoadWithAnAbandonedTransaction) {
  constexpr std::uint64_t kLimit = 256 * kKiB;
  BrokerProcess broker({"--retention-size=" + std::to_string(kLimit)});
  Producer producer = ProducerOf(broker);
  Consumer consumer = ConsumerOf(broker);
  const std::string abandoned = producer.Prepare(NumberedOrder(-1, 1000)).value().id();
  // Small messages, so that the index is a large part of what is written.
  const std::vector<Message> batch(200, NumberedOrder(0, 100));
  std::uint64_t most_log = 0;
  for (int round = 0; round < 300; ++round) {
    ASSERT_THAT(producer.SendBatch(batch), Succeeds());
    ASSERT_EQ(DrainOrders(consumer).size(), batch.size());
    most_log = std::max(most_log, BytesUnder(broker.data_dir() / "log"));
  }
  EXPECT_LT(most_log, 3 * kLimit);
  EXPECT_TRUE(WaitUntil([&] {
    broker.Kill();
    const std::size_t rows = CountIndexRows(broker);
    broker.Start();
    // A row holds 256 offsets at most, so unswept there would be over 230.
    return rows < 120;
  }));

  broker.Kill();
  fs::remove_all(broker.data_dir() / "index");
  broker.Start();
  ASSERT_THAT(producer.Commit(abandoned), Succeeds());
  EXPECT_THAT(DrainOrders(consumer), ElementsAre(-1));
}

TEST(DiskTest, AGroupThatIsDownIsNamedLosesNothingAndServiceResumes) {
  BrokerProcess broker({"--retention-size=1MiB", "--retention=1ms"});
  ConsumerOf(broker, "weekend");
  Producer producer = ProducerOf(broker);
  const Filled filled = SendUntilRefused(producer, 8 * kKiB);
  EXPECT_THAT(filled.refusal, FailsAs(ErrorKind::kStorageFull, "weekend"));
  EXPECT_GT(filled.sent.size(), 100);
  EXPECT_TRUE(WaitUntil([&] { return broker.log().find("weekend") != std::string::npos; }));

  broker.Kill();
  broker.Start();
  EXPECT_TRUE(WaitUntil([&] {
    const auto status = CallUnary(broker.address(), &v1::Admin::Stub::GetStatus, "").response;
    return status.storage().held_by().find("weekend") != std::string::npos;
  }));
  Consumer back = Consumer::Connect({.brokers = {broker.address()}, .group = "weekend"}).value();
  EXPECT_EQ(DrainOrders(back), filled.sent);
  EXPECT_TRUE(WaitUntil([&] { return producer.Send(NumberedOrder(-1, 8 * kKiB)).ok(); }));
  EXPECT_THAT(DrainOrders(back), ElementsAre(-1));
}

// A broker on a 48 MiB tmpfs in a mount namespace of its own. Where those are not allowed, it is
// on the shared disk, with a reserve of nearly all that is free.
class SmallDisk {
 public:
  SmallDisk() {
    // The script gets: escrow-broker --data-dir DIR ...
    const std::vector<std::string> launcher = {
        "unshare", "-rm", "sh", "-c",
        R"sh(mount -t tmpfs -o size=48m none "$(dirname "$2")" && exec "$0" "$@")sh"};
    std::vector<std::string> trial = launcher;
    trial.insert(trial.end(), {"true", "--data-dir", filler_});
    if (RunProcess(trial).exit_code == 0) {
      broker_.emplace(std::vector<std::string>{"--segment-size=1MiB"}, launcher);
      filler_ = "/proc/" + std::to_string(broker_->pid()) + "/root" +
                broker_->data_dir().replace_filename("filler").string();
    } else {
      // Wide margins, since others use this disk too.
      const std::uint64_t free = fs::space(shared_.path()).available;
      const std::uint64_t margin = std::min(kGiB, free / 4);
      broker_.emplace(std::vector{"--disk-reserve=" + std::to_string(free - margin)});
      filler_bytes_ = 2 * margin;
    }
  }

  BrokerProcess& broker() { return *broker_; }
  // Stands for another program's data. On the tmpfs, it leaves the last of the room to the broker.
  void AddFiller() const {
    const Descriptor file(OrThrow(::creat(filler_.c_str(), 0600), "creat"));
    ASSERT_EQ(::posix_fallocate(file.get(), 0, static_cast<off_t>(filler_bytes_)), 0);
  }
  void RemoveFiller() const { fs::remove(filler_); }

 private:
  TempDir shared_;
  std::optional<BrokerProcess> broker_;
  fs::path filler_ = shared_.path() / "filler";
  std::uint64_t filler_bytes_ = 24 * kMiB;
};

TEST(DiskTest, OnAFullDiskSendsAreRefusedFinishingWorksAndServiceResumes) {
  SmallDisk disk;
  Producer producer = ProducerOf(disk.broker());
  Consumer consumer = ConsumerOf(disk.broker());
  Prepared kept = producer.Prepare(NumberedOrder(-1, 100)).value();
  Prepared dropped = producer.Prepare(NumberedOrder(-2, 100)).value();
  disk.AddFiller();

  Filled filled = SendUntilRefused(producer, 64 * kKiB);
  EXPECT_THAT(filled.refusal, FailsAs(ErrorKind::kStorageFull, "disk is nearly full"));
  EXPECT_THAT(kept.Commit(), Succeeds());
  EXPECT_THAT(dropped.Rollback(), Succeeds());
  filled.sent.push_back(-1);
  EXPECT_EQ(DrainOrders(consumer), filled.sent);

  disk.RemoveFiller();
  EXPECT_TRUE(WaitUntil([&] { return producer.Send(NumberedOrder(-3, 100)).ok(); }));
  EXPECT_THAT(DrainOrders(consumer), ElementsAre(-3));
}

}  // namespace
}  // namespace escrow::testing
