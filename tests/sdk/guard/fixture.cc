#include "tests/sdk/guard/fixture.h"

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::testing {

DatabaseTest::DatabaseTest()
    : SdkTest({"--check-after", "1h", "--check-interval", "50ms", "--check-interval-max", "50ms",
               "--check-timeout", "1m", "--max-checks", "1000"}) {
  database.Query("CREATE TABLE orders (id VARCHAR(100) PRIMARY KEY)");
}

Guard DatabaseTest::NewGuard(Producer& owner, GuardOptions options) const {
  if (!options.connect) options.connect = [this] { return OpenDatabase(database.url()); };
  if (options.release_wait == GuardOptions().release_wait) options.release_wait = kPatience;
  if (options.prepare_timeout == GuardOptions().prepare_timeout)
    options.prepare_timeout = kPatience;
  options.create_table = true;
  return Guard::Attach(owner, options).value();
}

absl::Status DatabaseTest::Insert(Database& connection, const std::string& order) {
  return connection.Execute("INSERT INTO orders VALUES (?)", {order}).status();
}

Guard::Work DatabaseTest::Place(Database& connection, const std::string& order) {
  return [&connection, order](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(Insert(connection, order));
    return transaction.Send(Order(order));
  };
}

std::vector<std::string> DatabaseTest::Orders() const {
  return database.Query("SELECT id FROM orders ORDER BY id");
}

std::vector<std::string> DatabaseTest::GuardedIds() const {
  return database.Query("SELECT id FROM escrow_guard WHERE id NOT LIKE '#%' ORDER BY id");
}

void DatabaseTest::AddKeys(const std::string& table, const std::string& prefix, int count,
                           std::int64_t at_ms) const {
  std::string sql = "INSERT INTO " + table + " VALUES ";
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&sql, i == 0 ? "" : ", ", "('", prefix, 1000 + i, "', ", at_ms, ")");
  }
  database.Query(sql);
}

int DatabaseTest::CountKeys(const std::string& table, const std::string& prefix) const {
  return std::stoi(
      database.Query("SELECT COUNT(*) FROM " + table + " WHERE id LIKE '" + prefix + "%'").at(0));
}

Delivery DatabaseTest::Released(const std::string& id,
                                std::chrono::system_clock::time_point released_at) {
  StoredMessage stored;
  stored.topic = "orders";
  stored.transaction_id = id;
  return Delivery({.message = std::move(stored), .released_at = released_at});
}

std::string DatabaseTest::LeaveUnsettled(Guard& through, const std::string& order,
                                         bool commit) const {
  EXPECT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const Joined joined = through.Join(*db, Place(*db, order)).value();
  EXPECT_THAT(commit ? db->Commit() : db->Rollback(), Succeeds());
  return joined.id();
}

void DatabaseTest::CheckNow(const std::string& id) const {
  v1::CheckNowRequest request;
  request.set_id(id);
  Ask(v1::Command::kCheckNow, request);
}

bool DatabaseTest::WaitForBodies(const std::vector<std::string>& bodies) const {
  return WaitUntil([&] { return Bodies() == bodies; });
}

}  // namespace escrow::testing
