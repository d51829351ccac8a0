// Money moves from one bank's database to another's, exactly once. Kill any process at any time,
// start it again, and the books balance. Payments go on while the broker is away.
#include <chrono>
#include <cstdint>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "escrow/inbox.h"

namespace bank {
namespace {

constexpr const char* kUsage = R"(Usage:
  bank open URL              Make a bank with ten accounts.
  bank pay URL BROKER        Pay random amounts to the other bank, until killed.
  bank receive URL BROKER    Credit them, until killed.
  bank audit URL URL         Add up both banks. Fails while money is on its way.
A URL is postgresql://..., mysql://... or sqlite:PATH.
)";

constexpr int kAccounts = 10;
constexpr std::int64_t kOpeningBalance = 100'000'000;

using escrow::Database;

absl::Status Open(Database& db) {
  for (const char* sql : {"CREATE TABLE accounts (number INTEGER PRIMARY KEY, balance BIGINT)",
                          "CREATE TABLE transfers (id VARCHAR(64), amount BIGINT)"}) {
    ESCROW_RETURN_IF_ERROR(db.Execute(sql).status());
  }
  for (int number = 0; number < kAccounts; ++number) {
    ESCROW_RETURN_IF_ERROR(db.Execute("INSERT INTO accounts VALUES (?, ?)",
                                      {absl::StrCat(number), absl::StrCat(kOpeningBalance)})
                               .status());
  }
  return absl::OkStatus();
}

// Nothing here would stop a transfer from being booked twice.
absl::Status Book(Database& db, const std::string& id, const std::string& account,
                  const std::string& amount) {
  ESCROW_RETURN_IF_ERROR(db.Execute("INSERT INTO transfers VALUES (?, ?)", {id, amount}).status());
  return db.Execute("UPDATE accounts SET balance = balance + ? WHERE number = ?", {amount, account})
      .status();
}

absl::Status Pay(Database& db, const std::string& url, const std::string& broker) {
  ESCROW_ASSIGN_OR_RETURN(escrow::Producer producer,
                          escrow::Producer::Start({.brokers = {broker}, .group = "paying-bank"}));
  const auto connect = [&] { return escrow::OpenDatabase(url); };
  ESCROW_ASSIGN_OR_RETURN(
      escrow::Guard guard,
      escrow::Guard::Attach(producer, {.connect = connect, .create_table = true}));
  std::random_device random;
  bool in_outbox = false;
  while (true) {
    const std::string payer = absl::StrCat(random() % kAccounts);
    const std::string payee = absl::StrCat(random() % kAccounts);
    const std::string amount = absl::StrCat(1 + (random() % 100));
    const escrow::Outcome paid = guard.Run(db, [&](escrow::Transaction& txn) {
      ESCROW_RETURN_IF_ERROR(Book(db, txn.id(), payer, "-" + amount));
      return txn.Send({.topic = "transfers", .body = amount, .keys = {payee}});
    });
    if (!paid.committed()) return paid.status;
    if (std::exchange(in_outbox, paid.in_outbox) != paid.in_outbox) {
      std::cerr << (in_outbox ? "bank: the broker is away; payments wait in the outbox\n"
                              : "bank: the broker is back\n");
    }
    // Customers are slower than this loop, and SQLite has one lock for all who write.
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 20));
  }
}

absl::Status Receive(Database& db, const std::string& broker) {
  const std::string group = "receiving-bank";
  const escrow::Inbox inbox({.group = group});
  ESCROW_RETURN_IF_ERROR(inbox.CreateTable(db));
  const auto credit = [&](const escrow::Delivery& transfer) {
    const escrow::Outcome credited = inbox.Run(db, transfer, [&] {
      return Book(db, transfer.id(), transfer.keys().at(0), transfer.body());
    });
    return credited.committed()
               ? escrow::Ack()
               : escrow::Retry(std::chrono::seconds(1), credited.status.ToString());
  };
  ESCROW_ASSIGN_OR_RETURN(escrow::Consumer consumer,
                          escrow::Consumer::Start({.brokers = {broker}, .group = group}));
  ESCROW_ASSIGN_OR_RETURN(
      const escrow::Subscription subscription,
      consumer.Subscribe("transfers", {.lease = std::chrono::seconds(1)}, credit));
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

absl::Status Audit(const std::vector<std::string>& urls) {
  std::int64_t missing = 0;
  for (const std::string& url : urls) {
    ESCROW_ASSIGN_OR_RETURN(const auto db, escrow::OpenDatabase(url));
    ESCROW_ASSIGN_OR_RETURN(const auto sum, db->Execute("SELECT SUM(balance) FROM accounts"));
    missing += (kAccounts * kOpeningBalance) - std::stoll(sum.rows[0][0].value_or("0"));
  }
  if (missing != 0) return absl::DataLossError(absl::StrCat(missing, " is in neither bank"));
  std::cout << "The books balance.\n";
  return absl::OkStatus();
}

absl::Status Run(const std::string& verb, const std::vector<std::string>& args) {
  if (verb == "audit") return Audit(args);
  ESCROW_ASSIGN_OR_RETURN(const auto db, escrow::OpenDatabase(args[0]));
  if (verb == "open") return Open(*db);
  return verb == "pay" ? Pay(*db, args[0], args[1]) : Receive(*db, args[1]);
}

}  // namespace
}  // namespace bank

int main(int argc, char** argv) {
  const std::string verb = argc > 1 ? argv[1] : "";
  const bool takes_two = verb == "pay" || verb == "receive" || verb == "audit";
  if (takes_two ? argc != 4 : (verb != "open" || argc != 3)) {
    std::cerr << bank::kUsage;
    return 2;
  }
  const absl::Status status = bank::Run(verb, {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << "bank: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
