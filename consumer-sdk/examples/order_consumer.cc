// A service that receives the orders of producer-sdk/examples, until it is interrupted.
#include <csignal>
#include <iostream>
#include <string>

#include "absl/strings/escaping.h"
#include "escrow/consumer.h"

namespace {

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

int Fail(const absl::Status& status) {
  std::cerr << "order-consumer: " << status.message() << '\n';
  return 1;
}

// A message comes again if this process dies before the broker has its ack. A real handler would
// therefore save `order.id()` along with its work, and skip the ids that it has seen.
escrow::Disposition Bill(const escrow::Delivery& order) {
  const std::string number = order.keys().empty() ? "without a number" : order.keys().front();
  // Anyone may have sent this text, so it is escaped for the terminal.
  Say("received order " + absl::CHexEscape(number + ": " + order.body()));
  return escrow::Ack();  // Or escrow::Retry(), to get it again later.
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "Usage: order-consumer BROKER\n";
    return 2;
  }

  // Blocked before the SDK starts its threads, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  absl::StatusOr<escrow::Consumer> consumer =
      escrow::Consumer::Connect({.brokers = {argv[1]}, .group = "billing"});
  if (!consumer.ok()) return Fail(consumer.status());

  const absl::StatusOr<escrow::Subscription> subscription =
      consumer->Subscribe("orders", {.concurrency = 4}, Bill);
  if (!subscription.ok()) return Fail(subscription.status());
  Say("waiting for orders");

  int received = 0;
  sigwait(&stop_signals, &received);
  // Lets running handlers finish, and sends their acks.
  const absl::Status closed = consumer->Close();
  return closed.ok() ? 0 : Fail(closed);
}
