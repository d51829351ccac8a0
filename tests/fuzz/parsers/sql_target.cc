// A mysql:// URL reads back with its parts percent-encoded, whatever the password, and no error
// quotes the password. Filling a statement changes nothing but its placeholders, in their order.
#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sdk-common/src/drivers/mysql_url.h"
#include "sdk-common/src/drivers/statement.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

std::string PercentEncoded(const std::string& text) {
  std::string encoded;
  for (const char byte : text) absl::StrAppend(&encoded, "%", absl::Hex(byte, absl::kZeroPad2));
  return encoded;
}

void CheckReadsBack(const sdk::MySqlAddress& address) {
  const std::string host =
      absl::StrContains(address.host, ']') ? address.host : "[" + address.host + "]";
  const sdk::MySqlAddress again =
      sdk::ParseMySqlUrl(absl::StrCat("mysql://", PercentEncoded(address.user), ":",
                                      PercentEncoded(address.password), "@", host, ":",
                                      address.port, "/", PercentEncoded(address.database)))
          .value();
  CHECK(again.user == address.user && again.password == address.password &&
        again.host == address.host && again.port == address.port &&
        again.database == address.database);
}

void CheckUrl(const std::string& text) {
  if (const auto address = sdk::ParseMySqlUrl(text); address.ok()) CheckReadsBack(*address);
  CheckReadsBack({.user = "shop", .password = text, .host = "db", .database = "orders"});

  constexpr absl::string_view kPassword = "7c1e5a9d3b8f4062";
  const auto address = sdk::ParseMySqlUrl(absl::StrCat("mysql://shop:", kPassword, text));
  CHECK(absl::StrContains(text, kPassword) ||
        !absl::StrContains(address.status().message(), kPassword));
}

void CheckStatement(const std::string& sql) {
  const std::size_t marks = std::ranges::count(sql, '?');
  int fitting = 0;
  for (std::size_t count = 1; count <= std::min<std::size_t>(marks + 1, 8); ++count) {
    std::size_t spelled = 0;
    const auto filled = sdk::FillPlaceholders(sql, count, [&](std::size_t index) {
      CHECK(index == spelled++ && index < count);
      return "?";
    });
    if (filled.ok()) CHECK(*filled == sql && spelled == count && ++fitting == 1);
    if (sql.find_first_of("'\"`") == std::string::npos && !absl::StrContains(sql, "--") &&
        !absl::StrContains(sql, "/*")) {
      CHECK_EQ(filled.ok(), count == marks);
    }
  }
}

}  // namespace

void FuzzSql(absl::string_view input) {
  const std::string text(input.substr(0, input.find('\0')));
  CheckUrl(text);
  CheckStatement(text);
}

std::vector<std::string> SqlSeeds() {
  return {"mysql://shop:p%40ss@db.example:3307/orders", "mariadb://shop@[::1]:3306/a%2fb",
          "@db/orders?ssl=1", "SELECT '?''', \"?\", `?` FROM t WHERE a = ? AND b = ?"};
}

}  // namespace escrow::fuzz
