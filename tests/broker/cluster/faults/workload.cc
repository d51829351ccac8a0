#include "tests/broker/cluster/faults/workload.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "tests/support/process.h"

namespace escrow::testing {
namespace {

using std::chrono::milliseconds;
using Fate = History::Fate;

constexpr const char* kJudgedTopic = "native";
constexpr const char* kHalfToCommit = "commit";
constexpr Pace::Pauses kWritePauses{.idle = milliseconds(600), .hurried = milliseconds(10)};
constexpr Pace::Pauses kReadPauses{.idle = milliseconds(500), .hurried = milliseconds(40)};
constexpr Pace::Pauses kBallastPauses{.idle = milliseconds(400), .hurried = milliseconds(400)};
constexpr std::size_t kBallastBytes = 32 << 10;
// A reader goes back this far each time, to where a bad failover would have changed the topic.
constexpr std::uint64_t kReread = 16;

ConnectionOptions TimeoutsFor(bool patient) {
  return {.request_timeout = patient ? milliseconds(kPatience) : milliseconds(700)};
}

Consumer JoinGroup(std::vector<std::string> brokers, std::string group, bool patient) {
  return Consumer::Connect({.brokers = std::move(brokers),
                            .group = std::move(group),
                            .connection = TimeoutsFor(patient)})
      .value();
}

Fate FateAfter(const absl::Status& status) {
  if (status.ok()) return Fate::kAcknowledged;
  return IsOutcomeUnknown(status) ? Fate::kUnknown : Fate::kRefused;
}

Message JudgedMessage(const std::string& body) { return {.topic = kJudgedTopic, .body = body}; }

}  // namespace

Workload::Workload(WorkloadOptions options)
    : options_(std::move(options)),
      keeper_(JoinGroup(options_.brokers, "keeper", true)),
      checker_(ConnectProducer(options_.brokers, true)) {
  std::ignore = keeper_.Pull(kJudgedTopic, {.wait = {}}).value();
  std::vector<std::string> brokers = options_.brokers;
  for (const std::string& broker : options_.brokers) {
    AddWriter(brokers, true);
    std::ranges::rotate(brokers, brokers.begin() + 1);
    if (!options_.impatient_clients) continue;
    AddWriter({broker}, false);
    AddReader({broker}, false);
  }
  AddReader(brokers, true);
  readers_.push_back(pace_.Repeat(
      kReadPauses, [this, consumer = JoinGroup(brokers, History::kAcker, true)]() mutable {
        Consume(consumer);
      }));
  if (!options_.ballast) return;
  writers_.push_back(pace_.Repeat(kBallastPauses, [this] {
    Note(checker_.Send({.topic = "ballast", .body = std::string(kBallastBytes, 'b')}).status(),
         true);
  }));
}

void Workload::Add(const std::vector<RocketMqLoad::Protocol>& protocols) {
  for (const RocketMqLoad::Protocol protocol : protocols) {
    std::ignore = keeper_.Pull(RocketMqLoad::TopicOf(protocol), {.wait = {}}).value();
    rocketmq_.emplace_back(protocol, options_.brokers, pace_);
  }
  for (const RocketMqLoad& each : rocketmq_) each.AwaitConnected();
}

std::future<Workload::Clock::time_point> Workload::Probe() {
  return std::async(std::launch::async, [this, body = absl::StrCat("probe/", ++probes_)] {
    const absl::StatusOr<Sent> sent = checker_.Send(JudgedMessage(body));
    const Clock::time_point returned_at = Clock::now();
    if (Note(sent.status(), true)) SawPlaced(sent->placements, {body});
    history_.Wrote({body}, FateAfter(sent.status()));
    return returned_at;
  });
}

Producer Workload::ConnectProducer(std::vector<std::string> brokers, bool patient) {
  const auto on_check = [this](const Check& check) {
    ++checks_;
    return absl::StartsWith(check.messages.at(0).body, kHalfToCommit) ? Commit() : Rollback();
  };
  return Producer::Connect({.brokers = std::move(brokers),
                            .group = "writers",
                            .on_check = on_check,
                            .connection = TimeoutsFor(patient)})
      .value();
}

void Workload::AddWriter(std::vector<std::string> brokers, bool patient) {
  Writer writer{.producer = ConnectProducer(std::move(brokers), patient),
                .name = absl::StrCat("w", writers_.size()),
                .random = std::mt19937_64(options_.seed + writers_.size()),
                .patient = patient};
  writers_.push_back(pace_.Repeat(kWritePauses, [this, writer = std::move(writer)]() mutable {
    switch (writer.random() % 4) {
      case 0:
        return WriteBatch(writer);
      case 1:
        return WriteStaged(writer);
      default:
        return WriteHalf(writer);
    }
  }));
}

void Workload::AddReader(std::vector<std::string> brokers, bool patient) {
  readers_.push_back(
      pace_.Repeat(kReadPauses, [this, patient, next = std::uint64_t{0},
                                 reader = JoinGroup(std::move(brokers), "", patient)]() mutable {
        const std::uint64_t known_end = history_.known_end();
        const absl::StatusOr<Page> page = reader.Read(
            kJudgedTopic,
            {.start = Start::Offset(next - std::min(next, kReread)), .max_messages = 512});
        if (!Note(page.status(), patient)) return;
        history_.SawEnd(page->end_offset, known_end);
        for (const Delivery& each : page->deliveries) history_.Saw(each.offset(), each.body());
        next = page->next_offset;
      }));
}

std::vector<std::string> Workload::Writer::NewBodies(const std::string& kind, std::size_t count) {
  ++writes;
  std::vector<std::string> bodies(count);
  for (std::size_t i = 0; i < count; ++i)
    bodies[i] = absl::StrCat(kind, "/", name, "/", writes, "/", i);
  return bodies;
}

void Workload::WriteBatch(Writer& writer) {
  const std::vector<std::string> bodies = writer.NewBodies("batch", 1 + writer.random() % 3);
  std::vector<Message> messages(bodies.size());
  std::ranges::transform(bodies, messages.begin(), JudgedMessage);
  const absl::StatusOr<Sent> sent = writer.producer.SendBatch(std::move(messages));
  if (Note(sent.status(), writer.patient)) SawPlaced(sent->placements, bodies);
  history_.Wrote(bodies, FateAfter(sent.status()));
}

// Its body tells a checker the verdict, so once it is prepared its fate is certain.
void Workload::WriteHalf(Writer& writer) {
  const bool commits = writer.random() % 3 != 0;
  const bool left_to_check = writer.random() % 4 == 0;
  const std::vector<std::string> bodies = writer.NewBodies(commits ? kHalfToCommit : "rollback", 1);
  absl::StatusOr<Prepared> half =
      writer.producer.Prepare(JudgedMessage(bodies[0]), {.check_after = milliseconds(500)});
  history_.Wrote(bodies, commits ? FateAfter(half.status()) : Fate::kRolledBack);
  if (!Note(half.status(), writer.patient) || left_to_check) return;
  const absl::StatusOr<Decided> decided = commits ? half->Commit() : half->Rollback();
  if (Note(decided.status(), writer.patient)) SawPlaced(decided->placements, bodies);
}

void Workload::WriteStaged(Writer& writer) {
  const std::vector<std::string> bodies = writer.NewBodies("staged", 2 + writer.random() % 3);
  StagedTransaction transaction = writer.producer.Begin({.timeout = kPatience / 2});
  absl::Status status;
  for (const std::string& body : bodies) {
    if (status.ok()) status = transaction.Send(JudgedMessage(body));
    if (status.ok() && writer.random() % 2 == 0) status = transaction.Flush();
  }
  const bool commits = status.ok() && writer.random() % 4 != 0;
  if (status.ok()) {
    const absl::StatusOr<Decided> decided = commits ? transaction.Commit() : transaction.Rollback();
    status = decided.status();
    if (decided.ok()) SawPlaced(decided->placements, bodies);
  }
  history_.Wrote(bodies, commits ? FateAfter(status) : Fate::kRolledBack);
  // A lost connection may roll an open transaction back.
  if (KindOf(status) != ErrorKind::kConflict || !options_.impatient_clients) {
    Note(status, writer.patient);
  }
}

void Workload::Consume(Consumer& consumer) {
  const absl::StatusOr<Pulled> pulled = consumer.Pull(
      kJudgedTopic, {.max_messages = 512, .wait = milliseconds(200), .lease = milliseconds(3000)});
  if (!Note(pulled.status(), true) || pulled->deliveries.empty()) return;
  std::vector<Receipt> receipts;
  for (const Delivery& each : pulled->deliveries) {
    history_.Delivered(each.offset(), each.body());
    receipts.push_back(each.receipt());
  }
  if (!Note(consumer.Ack(receipts), true)) return;
  for (const Delivery& each : pulled->deliveries) history_.Acked(each.body());
}

void Workload::SawPlaced(const std::vector<escrow::Placement>& placements,
                         const std::vector<std::string>& bodies) {
  for (std::size_t i = 0; i < placements.size(); ++i)
    history_.Saw(placements[i].offset, bodies.at(i));
}

bool Workload::Note(const absl::Status& status, bool patient) {
  if (status.ok()) return true;
  if (is_full_disk_excused_ && KindOf(status) == ErrorKind::kStorageFull) return false;
  if (!IsOutcomeUnknown(status) && !IsNeverSent(status)) {
    history_.Violate("a sound request was refused: " + status.ToString());
  }
  const std::lock_guard lock(mutex_);
  if (patient) failed_calls_.push_back(status.ToString());
  return false;
}

std::vector<std::string> Workload::failed_calls() const {
  const std::lock_guard lock(mutex_);
  return failed_calls_;
}

bool Workload::Progresses(std::size_t writes) {
  const Pace::Hurry hurry(pace_);
  const std::size_t goal = history_.CountOf(Fate::kAcknowledged) + writes;
  return WaitUntil([&] { return history_.CountOf(Fate::kAcknowledged) >= goal; });
}

bool Workload::RocketMqProgresses(std::size_t writes) {
  const auto count = [&](std::size_t i) {
    return rocketmq_[i].history().CountOf(Fate::kAcknowledged);
  };
  std::vector<std::size_t> goals(rocketmq_.size());
  for (std::size_t i = 0; i < goals.size(); ++i) goals[i] = count(i) + writes;
  for (std::size_t i = 0; i < goals.size(); ++i) {
    if (!WaitUntil([&] { return count(i) >= goals[i]; }, 2 * kPatience)) return false;
  }
  return true;
}

void Workload::StopWriting() {
  writers_.clear();
  for (const RocketMqLoad& each : rocketmq_) each.StopWriting();
  ProcessResult undecided;
  const auto is_decided = [&] {
    undecided = RunProcess(
        {BinaryPath("escrowctl"), "--broker", options_.brokers.front(), "--json", "txn", "list"});
    return undecided.out.starts_with("[]");
  };
  EXPECT_TRUE(WaitUntil(is_decided, kPatience, milliseconds(500))) << undecided;
}

void Workload::Settle() {
  StopWriting();
  // `Judge` names what is missing.
  for (RocketMqLoad& each : rocketmq_) {
    const std::vector<std::string> topic = ReadTopic(each.topic());
    std::ignore = WaitUntil([&] { return each.history().HasDelivered(topic); }, 2 * kPatience,
                            milliseconds(200));
  }
  const std::vector<std::string> topic = ReadTopic(kJudgedTopic);
  std::ignore = WaitUntil([&] { return history_.HasDelivered(topic); });
  readers_.clear();
}

std::vector<std::string> Workload::ReadTopic(const std::string& name) {
  std::vector<std::string> topic;
  for (Page page{.end_offset = 1}; page.next_offset < page.end_offset;) {
    page = keeper_.Read(name, {.start = Start::Offset(page.next_offset), .max_messages = 4096})
               .value();
    for (const Delivery& each : page.deliveries) {
      topic.resize(each.offset(), "a gap");
      topic.push_back(each.body());
    }
  }
  return topic;
}

std::uint64_t Workload::DeletedBallast() {
  const Page first = keeper_.Read("ballast", {.max_messages = 1}).value();
  return first.next_offset - first.deliveries.size();
}

std::vector<std::string> Workload::Judge() {
  std::vector<std::string> violations;
  const auto judge = [&](const std::string& topic, const History& history) {
    for (const std::string& violation : history.Judge(ReadTopic(topic))) {
      violations.push_back(absl::StrCat(topic, ": ", violation));
    }
  };
  judge(kJudgedTopic, history_);
  for (RocketMqLoad& each : rocketmq_) judge(each.topic(), each.history());
  return violations;
}

std::string Workload::Summary() {
  std::string table =
      "protocol  acknowledged  rolled back  refused  unknown  messages  check-backs\n";
  const auto add_row = [&](const std::string& topic, const History& history, std::size_t checks) {
    absl::StrAppendFormat(&table, "%-9s %12d %12d %8d %8d %9d %12d\n", topic,
                          history.CountOf(Fate::kAcknowledged), history.CountOf(Fate::kRolledBack),
                          history.CountOf(Fate::kRefused), history.CountOf(Fate::kUnknown),
                          history.known_end(), checks);
  };
  add_row(kJudgedTopic, history_, checks_);
  for (RocketMqLoad& each : rocketmq_) add_row(each.topic(), each.history(), each.checks());
  return table;
}

}  // namespace escrow::testing
