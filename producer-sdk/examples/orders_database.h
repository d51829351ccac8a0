// The application's side of the example: a SQLite file with an orders table.
#pragma once

#include <sqlite3.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shop {

struct Order {
  std::string number;
  std::string item;
  int quantity = 0;
};

// One connection, for one thread. Everything throws std::runtime_error if SQLite fails.
class OrdersDatabase {
 public:
  explicit OrdersDatabase(const std::string& path);

  // Saves the order, and that `transaction_id` is committed, in one database transaction. Gives
  // false, with nothing saved, if that would break a constraint; `refusal` then says which.
  bool Save(const Order& order, const std::string& transaction_id);
  const std::string& refusal() const { return refusal_; }

  // Whether `Save` has succeeded for this id. After a "no", it never will.
  bool SettleOutcome(const std::string& transaction_id);

  std::vector<Order> List();

 private:
  using Rows = std::vector<std::vector<std::string>>;

  Rows Execute(const char* sql, std::initializer_list<std::string_view> parameters = {});

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
  std::string refusal_;
};

}  // namespace shop
