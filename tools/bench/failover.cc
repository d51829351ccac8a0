#include "tools/bench/failover.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

constexpr const char* kFailoverName = "failover";

// One instance of the service.
struct Instance {
  static absl::StatusOr<Instance> Start(const std::string& broker, const std::string& database) {
    ESCROW_ASSIGN_OR_RETURN(Producer producer,
                            Producer::Connect({.brokers = {broker}, .group = kFailoverName}));
    const GuardOptions options = {.connect = [database] { return OpenDatabase(database); },
                                  .create_table = true,
                                  .table = "escrow_bench_guard",
                                  // The run is about halves that reach the broker.
                                  .prepare_timeout = std::chrono::minutes(1)};
    ESCROW_ASSIGN_OR_RETURN(Guard guard, Guard::Attach(producer, options));
    return Instance{std::move(producer), std::move(guard)};
  }

  Producer producer;
  Guard guard;
};

Message Saying(const std::string& body, const std::string& ordering_key = "") {
  return {.topic = kFailoverName, .body = body, .ordering_key = ordering_key};
}

// Leaves its transactions committed in the database only, and one more open. Then waits to die.
absl::Status PlayVictim(const FailoverOptions& options) {
  ESCROW_ASSIGN_OR_RETURN(Instance victim, Instance::Start(options.victim_of, options.database));
  ESCROW_ASSIGN_OR_RETURN(const auto db, OpenDatabase(options.database));
  const auto begin_and_send = [&](const Message& message) {
    ESCROW_RETURN_IF_ERROR(db->Begin(Isolation::kDefault));
    return victim.guard.Join(*db, [&](Transaction& txn) { return txn.Send(message); }).status();
  };
  for (std::uint32_t i = 0; i < options.transactions; ++i) {
    ESCROW_RETURN_IF_ERROR(begin_and_send(Saying("committed")));
    ESCROW_RETURN_IF_ERROR(db->Commit());
  }
  ESCROW_RETURN_IF_ERROR(begin_and_send(Saying("open", "key")));
  std::cout << "ready\n" << std::flush;
  while (true) ::pause();
}

absl::Status ReceiveCommitted(Consumer& consumer, std::size_t count) {
  while (count > 0) {
    ESCROW_ASSIGN_OR_RETURN(const Pulled pulled,
                            consumer.Pull(kFailoverName, {.max_messages = 4096}));
    if (pulled.deliveries.empty()) return absl::InternalError("the transactions did not settle");
    std::vector<Receipt> receipts;
    for (const Delivery& delivery : pulled.deliveries) {
      if (delivery.body() != "committed" || count-- == 0) {
        return absl::InternalError("a message was delivered that was not committed");
      }
      receipts.push_back(delivery.receipt());
    }
    ESCROW_RETURN_IF_ERROR(consumer.Ack(receipts));
  }
  return absl::OkStatus();
}

// Gives the time from the kill until the consumer has acknowledged everything.
absl::StatusOr<std::chrono::nanoseconds> KillOne(const FailoverOptions& options,
                                                 const LocalBroker& broker, Producer& colleague,
                                                 Consumer& consumer) {
  const launcher::Process victim({OwnProgram(), "failover", "--victim-of", broker.address(),
                                  "--database", options.database, "--transactions",
                                  absl::StrCat(options.transactions)});
  if (!victim.WaitForOutput("ready\n", std::chrono::minutes(10))) {
    return absl::InternalError("the producer failed:\n" + victim.err());
  }

  // This waits behind the open transaction's message, so its arrival shows the rollback.
  ESCROW_RETURN_IF_ERROR(colleague.Send(Saying("committed", "key")).status());
  const auto killed_at = std::chrono::steady_clock::now();
  victim.Signal(SIGKILL);
  ESCROW_RETURN_IF_ERROR(ReceiveCommitted(consumer, options.transactions + 1));
  return std::chrono::steady_clock::now() - killed_at;
}

absl::Status MeasureFailover(FailoverOptions options, Report& report) {
  // No check comes by the clock, so none can have a head start.
  const LocalBroker broker({}, {"--check-after", "1h"});
  if (options.database.empty())
    options.database = "sqlite:" + broker.data_dir().replace_filename("db").string();
  ESCROW_ASSIGN_OR_RETURN(Instance colleague, Instance::Start(broker.address(), options.database));
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer, Consumer::Connect({.brokers = {broker.address()},
                                                                .group = kFailoverName}));
  Histogram times;
  for (std::uint32_t round = 0; round < options.rounds; ++round) {
    ESCROW_ASSIGN_OR_RETURN(const auto time,
                            KillOne(options, broker, colleague.producer, consumer));
    times.Record(time);
  }
  report.figures = {{"kills", std::uint64_t{options.rounds}},
                    {"settled", std::uint64_t{options.rounds} * (options.transactions + 1)}};
  report.AddLatencies(times);
  return absl::OkStatus();
}

}  // namespace

Report RunFailover(const FailoverOptions& options) {
  Report report;
  report.status = CatchAsStatus([&] {
    return options.victim_of.empty() ? MeasureFailover(options, report) : PlayVictim(options);
  });
  return report;
}

}  // namespace escrow::bench
