// One instance of a service, for pause_test.cc.
//
//   guard-service BROKER DATABASE_URL guard|naive ROLE
//
// The role `colleague` only answers checks. The others place one order, and stop the whole process
// on the way: `before-prepare`, `after-prepare` or `after-commit`.
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "common/status_macros.h"
#include "escrow/database_url.h"
#include "escrow/guard.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

class Service {
 public:
  Service(std::string broker, std::string url, std::string role)
      : broker_(std::move(broker)), url_(std::move(url)), role_(std::move(role)) {}

  absl::Status RunGuarded() {
    Producer producer = Connect(nullptr);
    const GuardOptions options = {.connect = [this] { return OpenDatabase(url_); },
                                  .create_table = true,
                                  .lock_timeout = std::chrono::milliseconds(100),
                                  .release_wait = std::chrono::minutes(1),
                                  .prepare_timeout = std::chrono::minutes(1)};
    Guard guard = Guard::Attach(producer, options).value();
    ServeIfColleague();
    Intercepted db(*db_, [this] { return CommitWithPauses(); });
    const Outcome outcome = guard.Run(db, [&](Transaction& transaction) {
      ESCROW_RETURN_IF_ERROR(Insert(transaction.id()));
      ESCROW_RETURN_IF_ERROR(transaction.Send({.topic = "orders", .body = transaction.id()}));
      PauseAt("before-prepare");
      return absl::OkStatus();
    });
    return outcome.committed() ? outcome.release : outcome.status;
  }

  // The usual callback: look for the row, else roll back.
  absl::Status RunNaive() {
    Producer producer = Connect([this](const Check& check) {
      const auto db = OpenDatabase(url_).value();
      const SqlResult found = db->Execute("SELECT 1 FROM orders WHERE id = ?", {check.id}).value();
      return found.rows.empty() ? Rollback() : Commit();
    });
    ServeIfColleague();
    const auto work = [&](const std::string& id) {
      const bool saved =
          db_->Begin(Isolation::kDefault).ok() && Insert(id).ok() && CommitWithPauses().ok();
      return saved ? Commit() : Unknown();
    };
    return producer.SendInTransaction({.topic = "orders"}, work).status();
  }

 private:
  Producer Connect(CheckCallback on_check) const {
    return Producer::Connect({.brokers = {broker_},
                              .group = "shop",
                              .on_check = std::move(on_check),
                              .connection = {.client_name = role_}})
        .value();
  }

  void ServeIfColleague() const {
    if (role_ != "colleague") return;
    Say("ready");
    while (true) ::pause();
  }

  absl::Status Insert(const std::string& id) {
    Say(id);
    return db_->Execute("INSERT INTO orders VALUES (?)", {id}).status();
  }

  absl::Status CommitWithPauses() {
    PauseAt("after-prepare");
    absl::Status committed = db_->Commit();
    PauseAt("after-commit");
    return committed;
  }

  void PauseAt(const std::string& point) const {
    if (role_ == point) std::raise(SIGSTOP);
  }

  const std::string broker_;
  const std::string url_;
  const std::string role_;
  const std::unique_ptr<Database> db_ = OpenDatabase(url_).value();
};

}  // namespace
}  // namespace escrow::testing

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv, argv + argc);
  escrow::testing::Service service(args.at(1), args.at(2), args.at(4));
  const absl::Status status = args.at(3) == "guard" ? service.RunGuarded() : service.RunNaive();
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
