// Consume, transform and produce, exactly once.
//
//   auto processor = escrow::Processor::Connect(
//       {.session = {.brokers = {"localhost:8081"}, .group = "billing", .transactional_id =
//       "billing-1"},
//        .input = "orders"},
//       [](const escrow::Delivery& order) {
//         return std::vector<escrow::Message>{{.topic = "invoices", .body =
//         Invoice(order.body())}};
//       }).value();
//   absl::Status ended = processor.Run(stop_token);
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/transacted_session.h"

namespace escrow {

struct ProcessorOptions {
  SessionOptions session;
  // The topic to consume.
  std::string input;
  // Each pull is one batch, and one transaction. `Run` sees a request to stop after each.
  PullOptions pull = {.max_messages = 100, .wait = std::chrono::seconds(1)};
  // Told of trouble that the loop rides out. Without one, each is printed on standard error.
  std::function<void(const absl::Status&)> on_error;
};

// For one thread at a time.
class Processor {
 public:
  // Gives a message's results, for any topics. It may run more than once for a message, and only
  // one run's results are ever released. After an error or an exception that message alone comes
  // again, after the group's back-off, and in the end becomes a dead letter.
  using Transform = std::function<absl::StatusOr<std::vector<Message>>(const Delivery&)>;

  // Fences the previous instance with the same transactional id, if there is one.
  static absl::StatusOr<Processor> Connect(ProcessorOptions options, Transform transform);

  // Commits batch after batch until it is asked to stop. It rides out lost connections and
  // time-outs, and ends with any error that a new try would meet again, such as `kFenced`.
  absl::Status Run(const std::stop_token& stop = {});

  // One turn of that loop. Counts the messages whose results it has committed.
  absl::StatusOr<std::size_t> RunBatch();

 private:
  Processor(TransactedSession session, ProcessorOptions options, Transform transform);

  absl::StatusOr<std::size_t> TryBatch();
  absl::StatusOr<std::vector<Message>> ResultsOf(const Delivery& delivery) const;
  void Report(const absl::Status& trouble) const;

  TransactedSession session_;
  ProcessorOptions options_;
  Transform transform_;
  std::uint32_t batch_size_;
};

}  // namespace escrow
