// A process to be killed: `transactions-worker tcc|stage BROKER`.
#include <iostream>
#include <string>
#include <thread>

#include "escrow/pipeline.h"
#include "escrow/tcc.h"

namespace {

void Hang() {
  std::cout << "hanging\n" << std::flush;
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

// Hangs in its second try.
absl::Status Initiate(const std::string& broker) {
  auto producer = escrow::Producer::Connect({.brokers = {broker}, .group = "shop"}).value();
  escrow::Tcc trip(producer);
  absl::Status status = trip.Try({.topic = "orders", .body = "flight"},
                                 [](const std::string&) { return absl::OkStatus(); });
  status.Update(trip.Try({.topic = "orders", .body = "hotel"}, [](const std::string&) {
    Hang();
    return absl::OkStatus();
  }));
  return status;
}

// Hangs in the middle of its second batch.
absl::Status RunStage(const std::string& broker) {
  const escrow::StageOptions options = {
      .processor = {.session = {.brokers = {broker}, .group = "pricing", .transactional_id = "one"},
                    .input = "in",
                    .pull = {.max_messages = 4}},
      .output = "orders"};
  int handled = 0;
  const auto handler = [&](const escrow::Delivery& input) {
    if (++handled == 6) Hang();
    return escrow::StageOutput{.type = "priced", .body = input.body()};
  };
  return escrow::ConnectStage(options, handler).value().Run();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::cerr << (std::string(argv[1]) == "tcc" ? Initiate(argv[2]) : RunStage(argv[2])) << '\n';
  return 1;
}
