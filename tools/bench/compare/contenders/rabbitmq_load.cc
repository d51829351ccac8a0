#include "tools/bench/compare/contenders/rabbitmq_load.h"

#include <poll.h>

#include <atomic>
#include <future>
#include <limits>
#include <vector>

#include "common/status_macros.h"
#include "tools/bench/compare/contenders/amqp_link.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

constexpr std::chrono::seconds kAmqpSilence(60);
constexpr std::uint16_t kPrefetch = 1024;

class Publishers {
 public:
  explicit Publishers(const Workload& workload)
      : workload_(workload), body_(RandomBody(workload.size)) {}

  absl::Status Connect(int port, std::uint32_t connections) {
    channels_ = static_cast<amqp_channel_t>(workload_.in_flight / connections);
    while (links_.size() < connections && !WasInterrupted()) {
      ESCROW_ASSIGN_OR_RETURN(AmqpLink link, AmqpLink::Open(port, channels_));
      for (amqp_channel_t channel = 1; channel <= channels_; ++channel) {
        ESCROW_RETURN_IF_ERROR(link.SelectTransactions(channel));
      }
      sockets_.push_back({.fd = link.socket(), .events = POLLIN});
      links_.push_back(std::move(link));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Report> Publish(std::chrono::milliseconds duration) {
    const Run run(duration, 1);
    for (AmqpLink& link : links_) {
      for (amqp_channel_t channel = 1; channel <= channels_; ++channel, ++under_way_) {
        ESCROW_RETURN_IF_ERROR(link.PublishAndCommit(channel, body_));
      }
    }
    while (under_way_ > 0) {
      if (::poll(sockets_.data(), sockets_.size(),
                 std::chrono::milliseconds(kAmqpSilence).count()) == 0) {
        return absl::DeadlineExceededError("the server has stopped answering");
      }
      for (std::size_t i = 0; i < links_.size(); ++i) {
        if (sockets_[i].revents != 0) ESCROW_RETURN_IF_ERROR(TakeReplies(links_[i], run));
      }
    }
    Report report;
    report.AddRate(committed_, Clock::now() - run.started_at());
    return report;
  }

  std::uint64_t committed() const { return committed_; }

 private:
  absl::Status TakeReplies(AmqpLink& link, const Run& run) {
    do {
      // With no wait at all, the library gives up before it has looked at what it read.
      ESCROW_ASSIGN_OR_RETURN(const auto reply, link.NextEvent(std::chrono::milliseconds(1)));
      if (!reply) break;
      ++committed_;
      if (run.ShouldGoOn(Clock::now())) {
        ESCROW_RETURN_IF_ERROR(link.PublishAndCommit(reply->channel, body_));
      } else {
        --under_way_;
      }
    } while (link.HasUnread());
    return absl::OkStatus();
  }

  const Workload& workload_;
  const std::string body_;
  amqp_channel_t channels_ = 0;
  std::vector<AmqpLink> links_;
  std::vector<pollfd> sockets_;
  std::uint64_t under_way_ = 0;
  std::uint64_t committed_ = 0;
};

// Acknowledges in batches, until it has had `expected` messages or none has come for a long time.
absl::StatusOr<std::uint64_t> ConsumeAll(AmqpLink& link,
                                         const std::atomic<std::uint64_t>& expected) {
  std::uint64_t delivered = 0;
  for (Clock::time_point heard_at = Clock::now();
       delivered < expected && Clock::now() - heard_at < kAmqpSilence;) {
    ESCROW_ASSIGN_OR_RETURN(const auto delivery, link.NextEvent(std::chrono::milliseconds(20)));
    if (!delivery) continue;
    heard_at = Clock::now();
    if (++delivered % (kPrefetch / 8) == 0)
      ESCROW_RETURN_IF_ERROR(link.AckUpTo(delivery->delivery_tag));
  }
  // The tag 0 stands for all.
  ESCROW_RETURN_IF_ERROR(link.AckUpTo(0));
  return delivered;
}

absl::StatusOr<Report> PublishBesideAConsumer(int port, Publishers& publishers,
                                              std::chrono::milliseconds duration,
                                              std::uint64_t& delivered) {
  ESCROW_ASSIGN_OR_RETURN(AmqpLink link, AmqpLink::Open(port));
  ESCROW_RETURN_IF_ERROR(link.Consume(kPrefetch));
  std::atomic<std::uint64_t> expected = std::numeric_limits<std::uint64_t>::max();
  auto consuming = std::async(std::launch::async, [&] { return ConsumeAll(link, expected); });
  absl::StatusOr<Report> report = publishers.Publish(duration);
  expected = report.ok() ? publishers.committed() : 0;
  ESCROW_ASSIGN_OR_RETURN(delivered, consuming.get());
  if (report.ok()) report->figures.push_back({"delivered", delivered});
  // Once this is answered, the queue has had the acks.
  ESCROW_RETURN_IF_ERROR(link.DeclareQueue().status());
  return report;
}

}  // namespace

absl::StatusOr<Report> LoadRabbitMq(int port, const Workload& workload, std::uint32_t connections,
                                    std::chrono::milliseconds duration) {
  ESCROW_ASSIGN_OR_RETURN(AmqpLink control, AmqpLink::Open(port));
  ESCROW_RETURN_IF_ERROR(control.DeclareQueue().status());
  Report report;
  std::uint64_t delivered = 0;
  {
    Publishers publishers(workload);
    ESCROW_RETURN_IF_ERROR(publishers.Connect(port, connections));
    ESCROW_ASSIGN_OR_RETURN(
        report, workload.consume ? PublishBesideAConsumer(port, publishers, duration, delivered)
                                 : publishers.Publish(duration));
  }
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t waiting, control.DeclareQueue());
  report.figures.push_back({"stored", delivered + waiting});
  ESCROW_RETURN_IF_ERROR(control.DeleteQueue());
  return report;
}

}  // namespace escrow::bench
