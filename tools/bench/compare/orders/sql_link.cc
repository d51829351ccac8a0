#include "tools/bench/compare/orders/sql_link.h"

#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/postgres.h"

namespace escrow::bench {
namespace {

constexpr int kBinaryFormat = 1;

struct BinaryValues {
  explicit BinaryValues(std::span<const std::string_view> values)
      : count(static_cast<int>(values.size())), formats(count, kBinaryFormat) {
    for (const std::string_view value : values) {
      starts.push_back(value.data());
      sizes.push_back(static_cast<int>(value.size()));
    }
  }

  int count;
  std::vector<int> formats;
  std::vector<const char*> starts;
  std::vector<int> sizes;
};

absl::StatusOr<SqlRows> RowsOrError(PGresult* result) {
  SqlRows rows(result);
  ESCROW_RETURN_IF_ERROR(PostgresStatus(result));
  return rows;
}

}  // namespace

std::string BigintBytes(std::int64_t value) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::int64_t BigintOf(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes.substr(0, 8)) value = value << 8U | static_cast<unsigned char>(byte);
  return static_cast<std::int64_t>(value);
}

std::string_view SqlRows::Bytes(int row, int column) const {
  return {PQgetvalue(get(), row, column),
          static_cast<std::size_t>(PQgetlength(get(), row, column))};
}

absl::StatusOr<SqlLink> SqlLink::Open(const std::string& connection_string) {
  SqlLink link(PQconnectdb(connection_string.c_str()));
  if (PQstatus(link.get()) != CONNECTION_OK) return link.Failure();
  return link;
}

absl::Status SqlLink::Script(const char* sql) { return RowsOrError(PQexec(get(), sql)).status(); }

absl::StatusOr<SqlRows> SqlLink::Query(const char* sql) {
  return RowsOrError(
      PQexecParams(get(), sql, 0, nullptr, nullptr, nullptr, nullptr, kBinaryFormat));
}

absl::Status SqlLink::Prepare(const char* name, const char* sql) {
  return RowsOrError(PQprepare(get(), name, sql, 0, nullptr)).status();
}

absl::StatusOr<SqlRows> SqlLink::Execute(const char* name, Values values) {
  const BinaryValues binary(values);
  return RowsOrError(PQexecPrepared(get(), name, binary.count, binary.starts.data(),
                                    binary.sizes.data(), binary.formats.data(), kBinaryFormat));
}

absl::Status SqlLink::ExecuteAndCommit(const char* name, Values values) {
  const BinaryValues binary(values);
  if (PQenterPipelineMode(get()) == 0 ||
      PQsendQueryPrepared(get(), name, binary.count, binary.starts.data(), binary.sizes.data(),
                          binary.formats.data(), kBinaryFormat) == 0 ||
      PQsendQueryParams(get(), "COMMIT", 0, nullptr, nullptr, nullptr, nullptr, 0) == 0 ||
      PQpipelineSync(get()) == 0) {
    return Failure();
  }
  // A null follows the result of each statement, and the sync has a result of its own.
  for (int statement = 0; statement < 2; ++statement) {
    while (PGresult* result = PQgetResult(get()))
      ESCROW_RETURN_IF_ERROR(RowsOrError(result).status());
  }
  ESCROW_RETURN_IF_ERROR(RowsOrError(PQgetResult(get())).status());
  return PQexitPipelineMode(get()) == 0 ? Failure() : absl::OkStatus();
}

absl::Status SqlLink::Failure() const {
  return absl::UnavailableError(absl::StrCat("PostgreSQL: ", PQerrorMessage(connection_.get())));
}

}  // namespace escrow::bench
