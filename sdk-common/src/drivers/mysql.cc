#include "escrow/mysql.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/utf8.h"
#include "sdk-common/src/drivers/keepalive.h"
#include "sdk-common/src/drivers/mysql_url.h"
#include "sdk-common/src/drivers/statement.h"

namespace escrow {
namespace {

absl::Status NoMySqlConnection() { return absl::UnavailableError("MySQL: no connection"); }

absl::StatusCode CodeOfMySqlError(MYSQL* connection) {
  switch (mysql_errno(connection)) {
    case ER_LOCK_DEADLOCK:
    case ER_CHECKREAD:
      return absl::StatusCode::kAborted;
    case ER_DUP_ENTRY:
      return absl::StatusCode::kAlreadyExists;
    case ER_LOCK_WAIT_TIMEOUT:
      return absl::StatusCode::kDeadlineExceeded;
    case ER_NO_SUCH_TABLE:
      return absl::StatusCode::kNotFound;
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
      return absl::StatusCode::kPermissionDenied;
    case CR_SERVER_GONE_ERROR:
    case CR_SERVER_LOST:
    case CR_SSL_CONNECTION_ERROR:  // How a lost connection shows under TLS.
    case ER_CONNECTION_KILLED:
    case ER_SERVER_SHUTDOWN:
      return absl::StatusCode::kUnavailable;
    default:
      return std::string_view(mysql_sqlstate(connection)).starts_with("23")
                 ? absl::StatusCode::kFailedPrecondition
                 : absl::StatusCode::kUnknown;
  }
}

// In hex, it stays text whatever the connection's character set and SQL mode.
std::string Literal(const std::string& text) {
  return absl::StrCat(IsUtf8(text) ? " _utf8mb4" : " _binary", " X'", absl::BytesToHexString(text),
                      "' ");
}

SqlResult CopyOf(MYSQL_RES* result) {
  SqlResult copy;
  while (const MYSQL_FIELD* field = mysql_fetch_field(result))
    copy.columns.emplace_back(field->name);
  while (MYSQL_ROW row = mysql_fetch_row(result)) {
    const auto* sizes = mysql_fetch_lengths(result);
    SqlResult::Row& values = copy.rows.emplace_back(copy.columns.size());
    for (std::size_t column = 0; column < values.size(); ++column) {
      if (row[column] != nullptr) values[column].emplace(row[column], sizes[column]);
    }
  }
  return copy;
}

bool HasServerFlag(MYSQL* connection, unsigned flag) {
  return connection != nullptr && (connection->server_status & flag) != 0;
}

absl::Status ConfigureTls(MYSQL* connection, const sdk::MySqlAddress& address) {
  // Despite its name, the first only asks for TLS. A CA file has the chain verified.
  const auto enforce = static_cast<my_bool>(address.ssl_mode != sdk::SslMode::kDisabled);
  const auto verify = static_cast<my_bool>(address.ssl_mode == sdk::SslMode::kVerifyIdentity);
  mysql_options(connection, MYSQL_OPT_SSL_ENFORCE, &enforce);
  mysql_options(connection, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify);
  const auto set_file = [&](mysql_option option, absl::string_view name, const std::string& path) {
    if (path.empty()) return absl::OkStatus();
    if (::access(path.c_str(), R_OK) != 0) {
      return absl::InvalidArgumentError(absl::StrCat("MySQL: cannot read ", name, " ", path));
    }
    mysql_options(connection, option, path.c_str());
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(set_file(MYSQL_OPT_SSL_CA, "ssl-ca", address.ssl_ca));
  ESCROW_RETURN_IF_ERROR(set_file(MYSQL_OPT_SSL_CERT, "ssl-cert", address.ssl_cert));
  return set_file(MYSQL_OPT_SSL_KEY, "ssl-key", address.ssl_key);
}

// After the attempt to connect.
absl::Status TlsStatus(MYSQL* connection, sdk::SslMode mode) {
  if (mysql_errno(connection) == CR_SSL_CONNECTION_ERROR) {
    return absl::UnavailableError(absl::StrCat(
        "MySQL: ", mysql_error(connection),
        ". Add ?ssl-ca=FILE to the address to trust the server's authority, or choose an ssl-mode: "
        "REQUIRED does not verify the server, and DISABLED does not encrypt"));
  }
  const bool is_plain = mysql_errno(connection) == 0 && mysql_get_ssl_cipher(connection) == nullptr;
  if (!is_plain || mode < sdk::SslMode::kRequired) return absl::OkStatus();
  return absl::UnavailableError("MySQL: the ssl-mode requires TLS, but the server offers none");
}

}  // namespace

absl::Status MySqlStatus(MYSQL* connection) {
  if (connection == nullptr) return NoMySqlConnection();
  if (mysql_errno(connection) == 0) return absl::OkStatus();
  return {CodeOfMySqlError(connection), absl::StrCat("MySQL: ", mysql_error(connection))};
}

OpenedDatabase MySqlDatabase::Adopt(MYSQL* connection) {
  auto database = std::make_unique<MySqlDatabase>(connection);
  database->owned_.reset(connection);
  const absl::Status status = MySqlStatus(connection);
  if (!status.ok()) return absl::UnavailableError(status.message());
  sdk::EnableKeepalive(mysql_get_socket(connection));
  return database;
}

OpenedDatabase MySqlDatabase::Open(const std::string& url) {
  constexpr unsigned kConnectSeconds = 10;
  constexpr unsigned kOff = 0;
  ESCROW_ASSIGN_OR_RETURN(const sdk::MySqlAddress address, sdk::ParseMySqlUrl(url));
  std::unique_ptr<MYSQL, decltype(&mysql_close)> owner(mysql_init(nullptr), mysql_close);
  MYSQL* connection = owner.get();
  if (connection == nullptr) return NoMySqlConnection();
  ESCROW_RETURN_IF_ERROR(ConfigureTls(connection, address));
  mysql_options(connection, MYSQL_OPT_CONNECT_TIMEOUT, &kConnectSeconds);
  mysql_options(connection, MYSQL_OPT_LOCAL_INFILE, &kOff);
  mysql_options(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  // Otherwise "localhost" means the default socket, whatever the port.
  constexpr unsigned kTcp = MYSQL_PROTOCOL_TCP;
  mysql_options(connection, MYSQL_OPT_PROTOCOL, &kTcp);
  mysql_real_connect(connection, address.host.c_str(), address.user.c_str(),
                     address.password.c_str(), address.database.c_str(), address.port, nullptr, 0);
  ESCROW_RETURN_IF_ERROR(TlsStatus(connection, address.ssl_mode));
  return Adopt(owner.release());
}

absl::Status MySqlDatabase::Begin(Isolation isolation) {
  // A deadlock ends the transaction. With autocommit on, each statement of a caller that overlooks
  // the error would then commit by itself.
  if (HasServerFlag(connection_, SERVER_STATUS_AUTOCOMMIT)) {
    ESCROW_RETURN_IF_ERROR(Execute("SET autocommit = 0").status());
    suspended_autocommit_ = true;
  }
  if (isolation != Isolation::kDefault) {
    ESCROW_RETURN_IF_ERROR(Execute("SET TRANSACTION " + sdk::IsolationClause(isolation)).status());
  }
  return Execute("START TRANSACTION").status();
}

absl::Status MySqlDatabase::Commit() {
  if (!InTransaction()) return absl::UnknownError("MySQL: there is no transaction to commit");
  return End("COMMIT");
}

absl::Status MySqlDatabase::Rollback() { return End("ROLLBACK"); }

absl::Status MySqlDatabase::End(const std::string& verb) {
  ESCROW_RETURN_IF_ERROR(Execute(verb + " AND NO CHAIN NO RELEASE").status());
  // Only a lost connection fails this, which changes nothing about how the transaction ended.
  if (std::exchange(suspended_autocommit_, false)) Execute("SET autocommit = 1").IgnoreError();
  return absl::OkStatus();
}

bool MySqlDatabase::InTransaction() {
  // An error reply carries no flags, so they may be out of date.
  if (!MySqlStatus(connection_).ok() && !Execute("DO 0").ok()) return false;
  return HasServerFlag(connection_, SERVER_STATUS_IN_TRANS);
}

absl::Status MySqlDatabase::SetLockTimeout(std::chrono::milliseconds timeout) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(timeout).count();
  return Execute(absl::StrCat("SET innodb_lock_wait_timeout = ", seconds,
                              ", lock_wait_timeout = ", seconds))
      .status();
}

absl::StatusOr<SqlResult> MySqlDatabase::Run(const std::string& sql,
                                             const std::vector<std::string>& parameters) {
  if (connection_ == nullptr) return NoMySqlConnection();
  ESCROW_ASSIGN_OR_RETURN(const std::string filled,
                          sdk::FillPlaceholders(sql, parameters.size(), [&](std::size_t index) {
                            return Literal(parameters[index]);
                          }));
  if (mysql_real_query(connection_, filled.data(), filled.size()) != 0) {
    return MySqlStatus(connection_);
  }
  const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result(
      mysql_store_result(connection_), mysql_free_result);
  if (result != nullptr) return CopyOf(result.get());
  ESCROW_RETURN_IF_ERROR(MySqlStatus(connection_));
  return SqlResult{.changed = mysql_affected_rows(connection_)};
}

}  // namespace escrow
