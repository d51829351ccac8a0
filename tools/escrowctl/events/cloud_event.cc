#include "tools/escrowctl/events/cloud_event.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "common/status_macros.h"
#include "nlohmann/json.hpp"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/events/json_text.h"

namespace escrow::ctl {
namespace {

using EventObject = nlohmann::ordered_json;

// The members that mean something other than a property.
constexpr auto kOwnMembers = std::to_array<std::string_view>(
    {"specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema",
     "data", "data_base64", "partitionkey", "escrowtag", "escrowkeys", "escrowproperties",
     "escrowcompressed", "escrowtime"});

bool IsOwnMember(const std::string& name) {
  return std::ranges::find(kOwnMembers, name) != kOwnMembers.end();
}

bool IsExtensionName(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  return !name.empty() && std::ranges::all_of(name, allowed) && !IsOwnMember(name);
}

// The format takes a missing content type for JSON.
bool MeansJson(const std::string& content_type) {
  const std::string type = absl::AsciiStrToLower(
      absl::StripAsciiWhitespace(content_type.substr(0, content_type.find(';'))));
  return type.empty() || type.ends_with("/json") || type.ends_with("+json");
}

// Abseil alone would also take "infinite-future", spaces, and fields of other widths.
bool IsRfc3339(const std::string& text) {
  std::string shape = absl::AsciiStrToUpper(text);
  std::ranges::replace_if(shape, absl::ascii_isdigit, '0');
  absl::Time time;
  return shape.starts_with("0000-00-00T00:00:00") &&
         (shape.ends_with("0Z") || shape.ends_with("0+00:00") || shape.ends_with("0-00:00")) &&
         absl::ParseTime(absl::RFC3339_full, text, &time, nullptr);
}

std::string Unquoted(std::string_view value) {
  return EventObject::parse(value).get<std::string>();
}

class EventReader {
 public:
  explicit EventReader(v1::Message& message) : message_(message) {}

  absl::Status Read(std::string_view object) {
    if (!object.starts_with('{')) return Refused("an event must be a JSON object");
    std::string name;
    for (std::string_view value; TakeJsonMember(object, name, value);) {
      if (!members_.emplace(name, value).second) return Refused(Named(name), " is given twice");
    }
    ESCROW_RETURN_IF_ERROR(ReadAttributes(*message_.mutable_event()));
    ESCROW_RETURN_IF_ERROR(ReadExtensions());
    ESCROW_RETURN_IF_ERROR(ReadEscrowExtensions());
    return ReadData();
  }

 private:
  static std::string Named(const std::string& name) { return '"' + Shortened(name, 40) + '"'; }

  // A null counts as absent.
  std::optional<std::string_view> Find(const std::string& name) const {
    const auto found = members_.find(name);
    if (found == members_.end() || found->second == "null") return std::nullopt;
    return found->second;
  }

  // Leaves `target` alone if the member is absent.
  absl::Status ReadText(const std::string& name, std::string& target) const {
    const auto value = Find(name);
    if (!value) return absl::OkStatus();
    if (!value->starts_with('"')) return Refused(Named(name), " must be a string, in quotes");
    target = Unquoted(*value);
    return absl::OkStatus();
  }

  absl::Status ReadAttributes(v1::Event& event) const {
    std::string version;
    for (const auto& [name, target] : {std::pair("specversion", &version),
                                       {"id", event.mutable_id()},
                                       {"source", event.mutable_source()},
                                       {"type", event.mutable_type()}}) {
      ESCROW_RETURN_IF_ERROR(ReadText(name, *target));
      if (target->empty())
        return Refused("the event lacks ", Named(name), ", which CloudEvents requires");
    }
    if (version != "1.0")
      return Refused("\"specversion\" is ", Named(version), "; only \"1.0\" is known");
    ESCROW_RETURN_IF_ERROR(ReadText("subject", *event.mutable_subject()));
    ESCROW_RETURN_IF_ERROR(ReadText("datacontenttype", *event.mutable_data_content_type()));
    ESCROW_RETURN_IF_ERROR(ReadText("dataschema", *event.mutable_data_schema()));
    ESCROW_RETURN_IF_ERROR(ReadText("time", *event.mutable_time()));
    if (event.time().empty() || IsRfc3339(event.time()))
      return ReadText("escrowtime", *event.mutable_time());
    return Refused("\"time\" is ", Named(event.time()), "; write it as 2030-01-31T09:00:00Z");
  }

  absl::Status ReadExtensions() {
    for (const auto& [name, value] : members_) {
      if (value == "null" || (IsOwnMember(name) && name != "partitionkey")) continue;
      if (value.starts_with('{') || value.starts_with('[')) {
        return Refused("the extension ", Named(name),
                       " must be a string, a number or a boolean; structures belong in \"data\"");
      }
      std::string& target = name == "partitionkey" ? *message_.mutable_ordering_key()
                                                   : (*message_.mutable_properties())[name];
      target = value.starts_with('"') ? Unquoted(value) : std::string(value);
    }
    return absl::OkStatus();
  }

  // An extension cannot be a list or a map, so these are strings that hold JSON.
  absl::StatusOr<EventObject> ReadPacked(const std::string& name, const EventObject& empty) const {
    std::string text = empty.dump();
    ESCROW_RETURN_IF_ERROR(ReadText(name, text));
    std::string_view rest = text;
    if (TakeJsonValue(rest, /*deepest=*/1).ok() && rest.empty()) {
      EventObject packed = EventObject::parse(text);
      const auto is_string = [](const EventObject& value) { return value.is_string(); };
      if (packed.type() == empty.type() && std::all_of(packed.begin(), packed.end(), is_string)) {
        return packed;
      }
    }
    return Refused(Named(name), " must hold a JSON ", empty.type_name(), " of strings");
  }

  absl::Status ReadEscrowExtensions() {
    ESCROW_RETURN_IF_ERROR(ReadText("escrowtag", *message_.mutable_tag()));
    if (Find("escrowcompressed") == "true") message_.mutable_origin()->set_compressed(true);
    ESCROW_ASSIGN_OR_RETURN(const EventObject keys, ReadPacked("escrowkeys", EventObject::array()));
    for (const EventObject& key : keys) message_.add_keys(key.get<std::string>());
    ESCROW_ASSIGN_OR_RETURN(const EventObject others,
                            ReadPacked("escrowproperties", EventObject::object()));
    for (const auto& property : others.items()) {
      (*message_.mutable_properties())[property.key()] = property.value().get<std::string>();
    }
    return absl::OkStatus();
  }

  absl::Status ReadData() {
    if (Find("data_base64")) {
      if (Find("data")) return Refused(R"(it has both "data" and "data_base64"; keep one)");
      std::string encoded;
      ESCROW_RETURN_IF_ERROR(ReadText("data_base64", encoded));
      if (absl::Base64Unescape(encoded, message_.mutable_body())) return absl::OkStatus();
      return Refused("\"data_base64\" is not Base64");
    }
    if (!MeansJson(message_.event().data_content_type())) {
      const absl::Status read = ReadText("data", *message_.mutable_body());
      return read.ok() ? read : Refused(read.message(), ", since \"datacontenttype\" is not JSON");
    }
    // Here alone a null is a value.
    if (members_.contains("data")) message_.set_body(OnOneLine(members_.at("data")));
    return absl::OkStatus();
  }

  v1::Message& message_;
  std::map<std::string, std::string_view> members_;
};

v1::Event EventFor(const v1::StoredMessage& stored, const std::string& message_id) {
  const v1::Message& message = stored.message();
  if (message.has_event()) return message.event();
  v1::Event event;
  event.set_id(message_id);
  event.set_source("/escrow/" + absl::StrReplaceAll(message.topic(), {{"%", "%25"}, {"|", "%7C"}}));
  event.set_type(message.tag().empty() ? "escrow.message" : message.tag());
  event.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(stored.sent_at_ms()),
                                  absl::UTCTimeZone()));
  if (!message.body().empty() && IsUtf8(message.body()) && !IsOneLineOfJson(message.body())) {
    event.set_data_content_type("text/plain; charset=utf-8");
  }
  return event;
}

std::string AsciiJson(const EventObject& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, EventObject::error_handler_t::replace);
}

EventObject AttributesOf(const v1::Event& event, const v1::Message& message) {
  EventObject json = {{"specversion", "1.0"},
                      {"id", event.id()},
                      {"source", event.source()},
                      {"type", event.type()}};
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) json[name] = value;
  };
  add("subject", event.subject());
  // The broker takes any text for a time, and CloudEvents does not.
  add(IsRfc3339(event.time()) ? "time" : "escrowtime", event.time());
  add("datacontenttype", event.data_content_type());
  add("dataschema", event.data_schema());
  add("partitionkey", message.ordering_key());
  add("escrowtag", message.tag());
  if (message.origin().compressed()) json["escrowcompressed"] = true;
  if (!message.keys().empty()) {
    add("escrowkeys",
        AsciiJson(EventObject::array_t(message.keys().begin(), message.keys().end())));
  }
  EventObject others;
  const auto& properties = message.properties();
  for (const auto& [name, value] :
       std::map<std::string, std::string>(properties.begin(), properties.end())) {
    (IsExtensionName(name) ? json : others)[name] = value;
  }
  if (!others.empty()) add("escrowproperties", AsciiJson(others));
  return json;
}

}  // namespace

absl::Status ReadCloudEvent(std::string_view object, v1::Message& message) {
  return EventReader(message).Read(object);
}

std::string WriteCloudEvent(const v1::StoredMessage& stored, const std::string& message_id) {
  const v1::Event event = EventFor(stored, message_id);
  EventObject json = AttributesOf(event, stored.message());
  const std::string& body = stored.message().body();
  if (body.empty()) return AsciiJson(json);
  const bool means_json = MeansJson(event.data_content_type());
  if (means_json && IsOneLineOfJson(body)) {
    std::string line = AsciiJson(json);
    line.pop_back();
    return absl::StrCat(line, ",\"data\":", body, "}");
  }
  if (!means_json && IsUtf8(body)) {
    json["data"] = body;
  } else {
    json["data_base64"] = absl::Base64Escape(body);
  }
  return AsciiJson(json);
}

}  // namespace escrow::ctl
