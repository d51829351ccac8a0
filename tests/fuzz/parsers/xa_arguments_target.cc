// The string of xa_open reads back as its settings are written, or is refused in plain text. An
// XID is taken exactly if X/Open allows its lengths, and converts back to the same bytes.
#include <glog/logging.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "consumer-sdk/src/xa/arguments.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

std::string XaInfoOf(const XaSessionOptions& options) {
  std::string info =
      absl::StrCat("brokers=", absl::StrJoin(options.brokers, ","), " group=", options.group,
                   " timeout=", options.timeout.count(), "ms");
  const ConnectionOptions& connection = options.connection;
  if (connection.tls.enabled) info += " tls=on";
  if (!connection.access_key.empty()) info += " access_key=" + connection.access_key;
  if (!connection.secret_file.empty()) info += " secret_file=" + connection.secret_file;
  return info;
}

void CheckXaInfo(const std::string& text) {
  const absl::StatusOr<XaSessionOptions> options = sdk::ParseXaInfo(text.c_str());
  if (!options.ok()) {
    CHECK(absl::IsInvalidArgument(options.status())) << options.status();
    CHECK(std::ranges::all_of(options.status().message(), absl::ascii_isprint));
    return;
  }
  CHECK(std::strlen(text.c_str()) < MAXINFOSIZE && !options->brokers.empty() &&
        !options->group.empty());
  const std::string info = XaInfoOf(*options);
  if (info.size() < MAXINFOSIZE) CHECK_EQ(XaInfoOf(sdk::ParseXaInfo(info.c_str()).value()), info);
}

void CheckXid(absl::string_view bytes) {
  XID plain{};
  bytes.copy(reinterpret_cast<char*>(&plain), sizeof plain);
  const absl::StatusOr<Xid> xid = sdk::XidFromC(&plain);
  CHECK_EQ(xid.ok(), plain.formatID != -1 && plain.gtrid_length >= 1 && plain.gtrid_length <= 64 &&
                         plain.bqual_length >= 0 && plain.bqual_length <= 64);
  if (!xid.ok()) return;
  const XID again = sdk::XidToC(*xid);
  CHECK(again.formatID == plain.formatID && again.gtrid_length == plain.gtrid_length &&
        again.bqual_length == plain.bqual_length);
  CHECK_EQ(std::memcmp(again.data, plain.data, plain.gtrid_length + plain.bqual_length), 0);
}

}  // namespace

void FuzzXaArguments(absl::string_view input) {
  CheckXaInfo(std::string(input));
  CheckXid(input);
}

std::vector<std::string> XaArgumentsSeeds() {
  const XID xid = sdk::XidToC({.format_id = 1, .global_id = "global", .qualifier = "branch"});
  return {"brokers=a:1,b:2;group=billing timeout=1m30s connect_timeout=5s request_timeout=250ms",
          "brokers=a:1 group=g tls=on tls_ca=ca tls_server_name=n client_cert=c client_key=k",
          "group=g\nbrokers=a:1\taccess_key=k secret_file=f=1 client_name=n",
          std::string(reinterpret_cast<const char*>(&xid), sizeof xid)};
}

}  // namespace escrow::fuzz
