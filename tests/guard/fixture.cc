#include "tests/guard/fixture.h"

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
