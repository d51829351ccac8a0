#include "orders_database.h"

#include <stdexcept>

namespace shop {
namespace {

class ConstraintBroken : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace

OrdersDatabase::OrdersDatabase(const std::string& path) {
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(path.c_str(), &connection);
  connection_.reset(connection);
  if (opened != SQLITE_OK) throw std::runtime_error(path + ": " + sqlite3_errstr(opened));
  sqlite3_busy_timeout(connection, /*ms=*/3000);
  // The broker is told of a commit at once, so a power cut must not be able to take it back.
  Execute("PRAGMA synchronous = EXTRA");
  Execute(R"(CREATE TABLE IF NOT EXISTS orders (
               number TEXT PRIMARY KEY,
               item TEXT NOT NULL,
               quantity INTEGER NOT NULL CHECK (quantity > 0)))");
  Execute(R"(CREATE TABLE IF NOT EXISTS outcomes (
               transaction_id TEXT PRIMARY KEY,
               outcome TEXT NOT NULL))");
}

bool OrdersDatabase::Save(const Order& order, const std::string& transaction_id) {
  Execute("BEGIN IMMEDIATE");
  try {
    Execute("INSERT INTO outcomes VALUES (?, 'commit')", {transaction_id});
    Execute("INSERT INTO orders VALUES (?, ?, ?)",
            {order.number, order.item, std::to_string(order.quantity)});
  } catch (const ConstraintBroken& broken) {
    refusal_ = broken.what();
    Execute("ROLLBACK");
    return false;
  }
  Execute("COMMIT");
  return true;
}

// Only looking for the order would be a mistake: another process may be just about to save it, and
// its message would be rolled back. So the check competes with `Save` for the same primary key,
// and whichever comes first decides.
bool OrdersDatabase::SettleOutcome(const std::string& transaction_id) {
  Execute("INSERT OR IGNORE INTO outcomes VALUES (?, 'rollback')", {transaction_id});
  const Rows rows =
      Execute("SELECT outcome FROM outcomes WHERE transaction_id = ?", {transaction_id});
  return rows.at(0).at(0) == "commit";
}

std::vector<Order> OrdersDatabase::List() {
  std::vector<Order> orders;
  for (const auto& row : Execute("SELECT number, item, quantity FROM orders ORDER BY number")) {
    orders.push_back({.number = row[0], .item = row[1], .quantity = std::stoi(row[2])});
  }
  return orders;
}

OrdersDatabase::Rows OrdersDatabase::Execute(const char* sql,
                                             std::initializer_list<std::string_view> parameters) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    throw std::runtime_error(sqlite3_errmsg(connection_.get()));
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int position = 0;
  for (const std::string_view parameter : parameters) {
    sqlite3_bind_text64(statement, ++position, parameter.data(), parameter.size(), SQLITE_STATIC,
                        SQLITE_UTF8);
  }

  Rows rows;
  int result = sqlite3_step(statement);
  for (; result == SQLITE_ROW; result = sqlite3_step(statement)) {
    std::vector<std::string>& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row.emplace_back(text == nullptr ? "" : text);
    }
  }
  if (result == SQLITE_CONSTRAINT) throw ConstraintBroken(sqlite3_errmsg(connection_.get()));
  if (result != SQLITE_DONE) throw std::runtime_error(sqlite3_errmsg(connection_.get()));
  return rows;
}

}  // namespace shop
