// A service that saves an order and announces it, so that both happen or neither does.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/status_macros.h"
#include "escrow/guard.h"
#include "escrow/sqlite.h"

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

constexpr const char* kSchema = R"(CREATE TABLE IF NOT EXISTS orders (
  number TEXT PRIMARY KEY, item TEXT NOT NULL, quantity INTEGER NOT NULL CHECK (quantity > 0)))";

struct Order {
  std::string number;
  std::string item;
  std::string quantity;
};

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

// The business transaction: any SQL, and any sends.
absl::Status Save(escrow::Database& db, const Order& order, escrow::Transaction& txn) {
  Say("order " + order.number + " is transaction " + txn.id());
  ESCROW_RETURN_IF_ERROR(
      db.Execute("INSERT INTO orders VALUES (?, ?, ?)", {order.number, order.item, order.quantity})
          .status());
  return txn.Send({.topic = "orders",
                   .body = order.quantity + " x " + order.item,
                   .tag = "placed",
                   .keys = {order.number}});
}

absl::Status Place(escrow::Guard& guard, escrow::Database& db, const Order& order) {
  const escrow::Outcome placed = guard.Run(db, [&](auto& txn) { return Save(db, order, txn); });
  if (placed.kind == escrow::Outcome::Kind::kUnknown) return placed.status;
  if (!placed.committed()) {
    Say("nothing was saved or sent: " + std::string(placed.status.message()));
    return absl::OkStatus();
  }
  Say("the database committed it");
  Say(placed.release.ok() ? "the broker released the message" : "the broker has yet to release it");
  return absl::OkStatus();
}

// The same in steps, as for a transaction that other code begins and ends, but without the last
// step, `guard.Settle`.
absl::Status PlaceAndHang(escrow::Guard guard, escrow::Database& db, const Order& order) {
  ESCROW_RETURN_IF_ERROR(db.Begin(escrow::Isolation::kDefault));
  ESCROW_RETURN_IF_ERROR(guard.Join(db, [&](auto& txn) { return Save(db, order, txn); }).status());
  Say("the broker holds its message");
  ESCROW_RETURN_IF_ERROR(db.Commit());
  Say("the database committed it");
  {
    // A guard that ran on would answer the check-back, and so finish the job.
    const escrow::Guard ended = std::move(guard);
  }
  Say("hanging before the broker is told");
  while (true) ::pause();
}

absl::Status List(escrow::Database& db) {
  ESCROW_ASSIGN_OR_RETURN(
      const escrow::SqlResult orders,
      db.Execute("SELECT number || ' ' || item || ' ' || quantity FROM orders ORDER BY number"));
  for (const escrow::SqlResult::Row& order : orders.rows) Say(order[0].value_or(""));
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& args, bool hang) {
  const auto connect = [&] { return escrow::SqliteDatabase::Open(args[1]); };
  ESCROW_ASSIGN_OR_RETURN(const auto db, connect());
  ESCROW_RETURN_IF_ERROR(db->Execute(kSchema).status());
  if (args[0] == "list") return List(*db);

  // Blocked before the SDK starts its threads, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  if (args[0] == "serve") pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  // With a guard, every instance of the service answers the check-backs of every other.
  ESCROW_ASSIGN_OR_RETURN(
      escrow::Producer producer,
      escrow::Producer::Connect({.brokers = {args[2]}, .group = "order-service"}));
  // `place` ends at once, and would leave what is late to the next run. A service that stays can
  // keep the short default waits.
  const escrow::GuardOptions options = {.connect = connect,
                                        .create_table = true,
                                        .release_wait = std::chrono::seconds(20),
                                        .prepare_timeout = std::chrono::seconds(20)};
  ESCROW_ASSIGN_OR_RETURN(escrow::Guard guard, escrow::Guard::Attach(producer, options));
  if (args[0] == "place") {
    const Order order = {.number = args[3], .item = args[4], .quantity = args[5]};
    return hang ? PlaceAndHang(std::move(guard), *db, order) : Place(guard, *db, order);
  }
  Say("the guard is answering check-backs");
  int received = 0;
  sigwait(&stop_signals, &received);
  return producer.Close();
}

bool IsUsable(const std::vector<std::string>& args) {
  if (args.size() == 6 && args[0] == "place") {
    int quantity = 0;
    return absl::SimpleAtoi(args[5], &quantity);
  }
  return (args.size() == 3 && args[0] == "serve") || (args.size() == 2 && args[0] == "list");
}

}  // namespace
}  // namespace shop

int main(int argc, char** argv) {
  std::vector<std::string> args(argv + 1, argv + argc);
  const bool hang = std::erase(args, "--hang") > 0;
  if (!shop::IsUsable(args)) {
    std::cerr << shop::kUsage;
    return 2;
  }
  const absl::Status status = shop::Run(args, hang);
  if (!status.ok()) std::cerr << "order-producer: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
