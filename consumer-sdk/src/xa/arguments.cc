#include "consumer-sdk/src/xa/arguments.h"

#include <cstring>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/validate.h"

namespace escrow::sdk {
namespace {

constexpr std::size_t kMaxCLabels = 128;

absl::Status BadArgument(absl::string_view text) {
  return Failure(ErrorKind::kInvalidArgument, text);
}

absl::Status BadInfo(absl::string_view fault) {
  return BadArgument(absl::StrCat("the xa_open string ", fault,
                                  "; write it as in \"brokers=localhost:8081 group=billing\""));
}

std::chrono::milliseconds* DurationNamed(const std::string& name, XaSessionOptions& options) {
  if (name == "timeout") return &options.timeout;
  if (name == "connect_timeout") return &options.connection.connect_timeout;
  if (name == "request_timeout") return &options.connection.request_timeout;
  return nullptr;
}

// The secret itself is not among them, since transaction managers log this string.
std::string* TextNamed(const std::string& name, ConnectionOptions& options) {
  if (name == "client_name") return &options.client_name;
  if (name == "access_key") return &options.access_key;
  if (name == "secret_file") return &options.secret_file;
  if (name == "tls_ca") return &options.tls.ca_file;
  if (name == "tls_server_name") return &options.tls.server_name;
  if (name == "client_cert") return &options.tls.certificate_file;
  if (name == "client_key") return &options.tls.key_file;
  return nullptr;
}

absl::Status ApplySetting(const std::string& name, const std::string& value,
                          XaSessionOptions& options) {
  if (name == "brokers") {
    options.brokers = absl::StrSplit(value, ',');
  } else if (name == "group") {
    options.group = value;
  } else if (name == "tls") {
    if (value != "on") return BadArgument("the xa_open string takes tls only as tls=on");
    options.connection.tls.enabled = true;
  } else if (std::string* text = TextNamed(name, options.connection)) {
    *text = value;
  } else if (std::chrono::milliseconds* duration = DurationNamed(name, options)) {
    const absl::StatusOr<std::chrono::milliseconds> parsed = ParseDuration(value);
    if (!parsed.ok()) {
      return BadArgument(absl::StrCat(name, " in the xa_open string: ", parsed.status().message()));
    }
    *duration = *parsed;
  } else {
    return BadArgument(absl::StrCat("the xa_open string has an unknown setting \"",
                                    absl::CHexEscape(name),
                                    "\"; use brokers, group, timeout, connect_timeout, "
                                    "request_timeout, client_name, access_key, secret_file, tls, "
                                    "tls_ca, tls_server_name, client_cert or client_key"));
  }
  return absl::OkStatus();
}

std::string TextOrEmpty(const char* text) { return text == nullptr ? "" : text; }

template <typename Item>
absl::StatusOr<std::span<const Item>> ArrayOf(absl::string_view count_name, const Item* items,
                                              std::size_t count, std::size_t most) {
  ESCROW_RETURN_IF_ERROR(ValidateCount(count_name, count, 0, most));
  if (items == nullptr && count > 0) {
    return BadArgument(absl::StrCat(count_name, " is ", count, ", but its pointer is null"));
  }
  return std::span(items, count);
}

}  // namespace

absl::StatusOr<XaSessionOptions> ParseXaInfo(const char* info) {
  if (info == nullptr) return BadInfo("is null");
  if (strnlen(info, MAXINFOSIZE) == MAXINFOSIZE) return BadInfo("is longer than 255 bytes");
  XaSessionOptions options;
  std::set<std::string> seen;
  for (const absl::string_view setting :
       absl::StrSplit(info, absl::ByAnyChar("; \t\r\n"), absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const auto& [name, value] = parts;
    if (value.empty()) {
      return BadInfo(absl::StrCat("has no value for \"", absl::CHexEscape(name), "\""));
    }
    ESCROW_RETURN_IF_ERROR(ApplySetting(name, value, options));
    if (!seen.insert(name).second) return BadInfo(absl::StrCat("sets ", name, " twice"));
  }
  for (const char* required : {"brokers", "group"}) {
    if (!seen.contains(required)) return BadInfo(absl::StrCat("lacks ", required));
  }
  return options;
}

absl::StatusOr<Xid> XidFromC(const XID* xid) {
  if (xid == nullptr || xid->formatID == -1) return BadArgument("the XID is null");
  if (xid->gtrid_length < 1 || xid->gtrid_length > MAXGTRIDSIZE || xid->bqual_length < 0 ||
      xid->bqual_length > MAXBQUALSIZE) {
    return BadArgument(absl::StrCat("the XID's lengths are ", xid->gtrid_length, " and ",
                                    xid->bqual_length, "; they must be 1 to 64 and 0 to 64"));
  }
  return Xid{.format_id = xid->formatID,
             .global_id = std::string(xid->data, xid->gtrid_length),
             .qualifier = std::string(xid->data + xid->gtrid_length, xid->bqual_length)};
}

XID XidToC(const Xid& xid) {
  XID plain{};
  plain.formatID = xid.format_id;
  const std::size_t global_bytes = xid.global_id.copy(plain.data, MAXGTRIDSIZE);
  plain.gtrid_length = static_cast<long>(global_bytes);
  plain.bqual_length =
      static_cast<long>(xid.qualifier.copy(plain.data + global_bytes, MAXBQUALSIZE));
  return plain;
}

absl::StatusOr<Message> MessageFromC(const escrow_xa_message* message) {
  if (message == nullptr) return BadArgument("the message is null");
  ESCROW_ASSIGN_OR_RETURN(const auto body,
                          ArrayOf("body_size", static_cast<const char*>(message->body),
                                  message->body_size, kMaxBodyBytes));
  ESCROW_ASSIGN_OR_RETURN(const auto keys,
                          ArrayOf("key_count", message->keys, message->key_count, kMaxCLabels));
  ESCROW_ASSIGN_OR_RETURN(const auto properties, ArrayOf("property_count", message->properties,
                                                         message->property_count, kMaxCLabels));
  Message copy{.topic = TextOrEmpty(message->topic),
               .body = std::string(body.begin(), body.end()),
               .tag = TextOrEmpty(message->tag),
               .ordering_key = TextOrEmpty(message->ordering_key)};
  for (const char* key : keys) {
    if (key == nullptr) return BadArgument("one of the message's keys is null");
    copy.keys.emplace_back(key);
  }
  for (const escrow_xa_property& property : properties) {
    if (property.name == nullptr || property.value == nullptr) {
      return BadArgument("a property's name or value is null");
    }
    if (!copy.properties.emplace(property.name, property.value).second) {
      return BadArgument("two properties have the same name; give each only once");
    }
  }
  return copy;
}

CDelivery::CDelivery(Delivery delivery) : delivery_(std::move(delivery)), id_(delivery_.id()) {
  for (const std::string& key : delivery_.keys()) keys_.push_back(key.c_str());
  for (const auto& [name, value] : delivery_.properties()) {
    properties_.push_back({name.c_str(), value.c_str()});
  }
  view_ = {.topic = delivery_.topic().c_str(),
           .body = delivery_.body().c_str(),
           .body_size = delivery_.body().size(),
           .tag = delivery_.tag().c_str(),
           .ordering_key = delivery_.message().ordering_key.c_str(),
           .keys = keys_.data(),
           .key_count = keys_.size(),
           .properties = properties_.data(),
           .property_count = properties_.size(),
           .id = id_.c_str(),
           .attempt = delivery_.attempt()};
}

}  // namespace escrow::sdk
