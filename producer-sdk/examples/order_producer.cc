// A service that saves an order and announces it, so that both happen or neither does.
#include <unistd.h>

#include <csignal>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "escrow/producer.h"
#include "orders_database.h"

namespace shop {
namespace {

constexpr const char* kUsage = R"(Usage:
  order-producer place DATABASE BROKER NUMBER ITEM QUANTITY [--hang]
      Place an order. --hang stops between the database's commit and the broker's.
  order-producer serve DATABASE BROKER
      Answer check-backs until interrupted.
  order-producer list DATABASE
      Print the orders table.
)";

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

int Fail(const absl::Status& status) {
  std::cerr << "order-producer: " << status.message() << '\n';
  return 1;
}

// Every instance of the service answers for every other, since they share the database.
absl::StatusOr<escrow::Producer> Connect(const std::string& database, const std::string& broker) {
  // If this throws, the answer is "unknown", and the broker asks again later.
  const auto on_check = [database](const escrow::Check& check) {
    const bool saved = OrdersDatabase(database).SettleOutcome(check.id);
    Say("check-back for " + check.id +
        (saved ? ": saved, so commit" : ": not saved, so roll back"));
    return saved ? escrow::Commit() : escrow::Rollback();
  };
  return escrow::Producer::Connect(
      {.brokers = {broker}, .group = "order-service", .on_check = on_check});
}

int Place(const std::string& database, const std::string& broker, const Order& order, bool hang) {
  absl::StatusOr<escrow::Producer> producer = Connect(database, broker);
  if (!producer.ok()) return Fail(producer.status());

  const escrow::Message message = {.topic = "orders",
                                   .body = std::to_string(order.quantity) + " x " + order.item,
                                   .tag = "placed",
                                   .keys = {order.number}};

  // Runs once the message is on the broker's disk, where no consumer can see it yet. If it throws,
  // or the process dies, the check-back decides.
  const auto save_order = [&](const std::string& transaction_id) {
    Say("order " + order.number + " is held as transaction " + transaction_id);
    OrdersDatabase orders(database);
    if (!orders.Save(order, transaction_id)) {
      Say("the database refused it: " + orders.refusal());
      return escrow::Rollback();
    }
    Say("the database committed it");
    if (hang) {
      Say("hanging before the broker is told");
      ::pause();
    }
    return escrow::Commit();
  };

  const absl::StatusOr<escrow::Decided> decided = producer->SendInTransaction(message, save_order);
  if (!decided.ok()) return Fail(decided.status());
  Say(decided->committed ? "the broker released the message" : "the broker discarded the message");
  return 0;
}

int Serve(const std::string& database, const std::string& broker) {
  // Blocked before the SDK starts its threads, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  absl::StatusOr<escrow::Producer> producer = Connect(database, broker);
  if (!producer.ok()) return Fail(producer.status());
  int received = 0;
  sigwait(&stop_signals, &received);
  const absl::Status closed = producer->Close();
  return closed.ok() ? 0 : Fail(closed);
}

int List(const std::string& database) {
  for (const Order& order : OrdersDatabase(database).List()) {
    Say(order.number + " " + order.item + " " + std::to_string(order.quantity));
  }
  return 0;
}

int Run(std::vector<std::string> args) {
  const bool hang = !args.empty() && args.back() == "--hang";
  if (hang) args.pop_back();
  int quantity = 0;
  if (args.size() == 6 && args[0] == "place" && absl::SimpleAtoi(args[5], &quantity)) {
    return Place(args[1], args[2], {.number = args[3], .item = args[4], .quantity = quantity},
                 hang);
  }
  if (args.size() == 3 && args[0] == "serve") return Serve(args[1], args[2]);
  if (args.size() == 2 && args[0] == "list") return List(args[1]);
  std::cerr << kUsage;
  return 2;
}

}  // namespace
}  // namespace shop

int main(int argc, char** argv) {
  try {
    return shop::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    return shop::Fail(absl::UnknownError(error.what()));
  }
}
