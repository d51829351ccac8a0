#include "tools/bench/txn/remoting_txn.h"

#include <poll.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/txn/remoting_link.h"

namespace escrow::bench {
namespace {

using remoting::RequestCode;

// As many as a classic client spreads a new topic's messages over.
constexpr std::uint64_t kQueues = 4;
// A half's opaque is the number of its chain.
constexpr std::int32_t kEndOffsetOpaque = -1;

absl::Status RefusalIn(const remoting::Frame& reply) {
  return reply.code == 0 ? absl::OkStatus() : absl::UnknownError(absl::CHexEscape(reply.remark));
}

// The offset id ends in 16 hex digits, which a decision echoes.
std::int64_t HandleIn(absl::string_view offset_id) {
  constexpr std::size_t kDigits = 16;
  std::uint64_t handle = 0;
  const bool parses = offset_id.size() > kDigits &&
                      absl::SimpleHexAtoi(offset_id.substr(offset_id.size() - kDigits), &handle);
  return parses ? static_cast<std::int64_t>(handle) : 0;
}

std::uint64_t RandomRunId() {
  std::random_device random;
  return std::uniform_int_distribution<std::uint64_t>()(random);
}

// One thread serves every connection.
class RemotingLoad {
 public:
  RemotingLoad(const TxnOptions& options, Run& run, Ledger* ledger)
      : options_(options), run_(run), ledger_(ledger), chains_(options.in_flight) {}

  LoadResult Play() {
    result_.status = Load();
    result_.unknown = commits_ - confirmed_;
    run_.Retract(result_.unknown);
    return std::move(result_);
  }

 private:
  struct Chain {
    Clock::time_point began;
    std::uint64_t number = 0;
  };

  absl::Status Load() {
    while (links_.size() < options_.connections) {
      ESCROW_ASSIGN_OR_RETURN(
          RemotingLink link,
          RemotingLink::Connect(options_.brokers.front(), options_.connection.connect_timeout));
      polled_.push_back({.fd = link.fd()});
      links_.push_back(std::move(link));
    }
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t before, EndOffset());
    for (std::size_t chain = 0; chain < chains_.size(); ++chain) Begin(chain, Clock::now());
    while (awaited_ > 0) ESCROW_RETURN_IF_ERROR(Exchange());
    return Confirm(before);
  }

  absl::Status Confirm(std::uint64_t offset_before) {
    Clock::time_point grew_at = Clock::now();
    while (true) {
      ESCROW_ASSIGN_OR_RETURN(const std::uint64_t end, EndOffset());
      const std::uint64_t gained = std::min(end - std::min(end, offset_before), commits_);
      if (std::exchange(confirmed_, gained) < gained) grew_at = Clock::now();
      if (confirmed_ == commits_) return absl::OkStatus();
      if (Clock::now() - grew_at > options_.connection.request_timeout) {
        return absl::DataLossError(absl::StrCat(commits_, " commits were sent, but the topic grew ",
                                                "by only ", confirmed_, " messages"));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  // Escrow's queues share their topic's offsets, so any of them gives its count of messages.
  absl::StatusOr<std::uint64_t> EndOffset() {
    links_.front().Ask(RequestCode::kMaxOffset, kEndOffsetOpaque,
                       {{"topic", options_.topic}, {"queueId", 0}});
    for (++awaited_; awaited_ > 0;) ESCROW_RETURN_IF_ERROR(Exchange());
    return end_offset_;
  }

  // Sends what is queued, and handles what has come by the time that something has.
  absl::Status Exchange() {
    for (std::size_t i = 0; i < links_.size(); ++i) {
      ESCROW_RETURN_IF_ERROR(links_[i].Flush());
      polled_[i].events = links_[i].has_unsent() ? POLLIN | POLLOUT : POLLIN;
    }
    const std::chrono::milliseconds timeout = options_.connection.request_timeout;
    const int ready = ::poll(polled_.data(), polled_.size(), static_cast<int>(timeout.count()));
    if (ready < 0) return errno == EINTR ? absl::OkStatus() : absl::ErrnoToStatus(errno, "poll");
    if (ready == 0) {
      return absl::UnavailableError("the broker has not answered for " + FormatDuration(timeout));
    }
    for (std::size_t i = 0; i < links_.size(); ++i) {
      if (polled_[i].revents == 0) continue;
      ESCROW_RETURN_IF_ERROR(links_[i].Receive(
          decoder_, [this](const remoting::Frame& reply) { return OnReply(reply); }));
      ESCROW_RETURN_IF_ERROR(links_[i].Flush());
    }
    return absl::OkStatus();
  }

  absl::Status OnReply(const remoting::Frame& reply) {
    if (awaited_ == 0 || reply.opaque < kEndOffsetOpaque ||
        std::cmp_greater_equal(reply.opaque, chains_.size())) {
      return absl::UnknownError("the broker answered a request that was never made");
    }
    --awaited_;
    if (reply.opaque == kEndOffsetOpaque) {
      ESCROW_RETURN_IF_ERROR(RefusalIn(reply));
      if (absl::SimpleAtoi(reply.Field("offset"), &end_offset_)) return absl::OkStatus();
      return absl::UnknownError("the broker gave no offset for the topic's end");
    }
    // The other chains finish, so that what they have committed is still counted.
    reply.code == 0 ? Commit(reply.opaque, reply) : run_.Note(RefusalIn(reply));
    return absl::OkStatus();
  }

  void Begin(std::size_t chain, Clock::time_point now) {
    chains_[chain] = {.began = now, .number = ++halves_};
    properties_.clear();
    absl::StrAppend(&properties_, "TRAN_MSG\1true\2UNIQ_KEY\1", MessageId(chain),
                    "\2WAIT\1true\2PGROUP\1", options_.group, "\2");
    const auto born = std::chrono::system_clock::now().time_since_epoch();
    LinkOf(chain).Ask(RequestCode::kSendV2, static_cast<std::int32_t>(chain),
                      {{"a", options_.group},
                       {"b", options_.topic},
                       {"c", "TBW102"},
                       {"d", kQueues},
                       {"e", halves_ % kQueues},
                       {"f", remoting::kHalfType},
                       {"g", std::chrono::duration_cast<std::chrono::milliseconds>(born).count()},
                       {"h", 0},
                       {"i", properties_},
                       {"j", 0},
                       {"k", "false"},
                       {"m", "false"},
                       {"n", remoting::kBrokerName}},
                      body_);
    ++awaited_;
  }

  void Commit(std::size_t chain, const remoting::Frame& prepared) {
    const absl::string_view id = prepared.Field("transactionId");
    LinkOf(chain).TellOneWay(RequestCode::kEndTransaction,
                             {{"producerGroup", options_.group},
                              {"topic", options_.topic},
                              {"bname", remoting::kBrokerName},
                              {"transactionId", id},
                              {"msgId", MessageId(chain)},
                              {"commitLogOffset", HandleIn(prepared.Field("msgId"))},
                              {"tranStateTableOffset", prepared.Field("queueOffset")},
                              {"commitOrRollback", remoting::kCommitType},
                              {"fromTransactionCheck", "false"}});
    ++commits_;
    run_.CountOne();
    if (ledger_ != nullptr) {
      ledger_->Prepared({id.data(), id.size()});
      ledger_->Committed({id.data(), id.size()});
    }
    const Clock::time_point now = Clock::now();
    result_.latencies.Record(now - chains_[chain].began);
    if (run_.ShouldGoOn(now)) Begin(chain, now);
  }

  RemotingLink& LinkOf(std::size_t chain) { return links_[chain % links_.size()]; }

  // The broker takes a message whose id it has seen for a retry, so no other run may have it.
  std::string MessageId(std::size_t chain) const {
    return absl::StrCat(absl::Hex(run_id_, absl::kZeroPad16),
                        absl::Hex(chains_[chain].number, absl::kZeroPad16));
  }

  const TxnOptions& options_;
  Run& run_;
  Ledger* const ledger_;
  const std::string body_ = RandomBody(options_.size);
  const std::uint64_t run_id_ = RandomRunId();
  std::vector<Chain> chains_;
  std::vector<RemotingLink> links_;
  // One for each link.
  std::vector<pollfd> polled_;
  remoting::FrameDecoder decoder_;
  std::string properties_;
  // Requests that have no reply yet.
  std::size_t awaited_ = 0;
  std::uint64_t halves_ = 0;
  std::uint64_t commits_ = 0;
  std::uint64_t confirmed_ = 0;
  std::uint64_t end_offset_ = 0;
  LoadResult result_;
};

}  // namespace

LoadResult DriveRemoting(const TxnOptions& options, Run& run, Ledger* ledger) {
  LoadResult result;
  std::thread player([&] {
    result = RemotingLoad(options, run, ledger).Play();
    run.EndChain(result.status);
  });
  const absl::Status status = run.Await("committed");
  player.join();
  result.status = status;
  return result;
}

}  // namespace escrow::bench
