#include "tools/escrowctl/lists/json_list.h"

#include <algorithm>

#include "common/status_macros.h"
#include "nlohmann/json.hpp"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/events/json_text.h"
#include "tools/escrowctl/lists/csv_rows.h"

namespace escrow::ctl {
namespace {

// Also a byte order mark, which files that were joined have where each begins.
void SkipSpaceAndComments(std::string_view& text) {
  for (SkipJsonSpace(text); text.starts_with('#') || text.starts_with(kUtf8Bom);
       SkipJsonSpace(text)) {
    text.remove_prefix(text.starts_with('#') ? std::min(text.find_first_of("\r\n"), text.size())
                                             : kUtf8Bom.size());
  }
}

// Parses an item at a time, since the whole of a long list would take gigabytes.
class JsonListParser {
 public:
  JsonListParser(std::string_view text, const std::string& field)
      : text_(text), rest_(text), field_(field) {}

  absl::StatusOr<JsonList> Parse() && {
    for (SkipSpaceAndComments(rest_); !rest_.empty(); SkipSpaceAndComments(rest_)) {
      if (const absl::Status taken = Take('[') ? TakeArray() : TakeItem(); !taken.ok()) {
        const std::string_view done = text_.substr(0, text_.size() - rest_.size());
        return Prefixed(taken, "line ", std::ranges::count(done, '\n') + 1);
      }
    }
    return JsonList{.values = std::move(values_), .has_objects = has_objects_};
  }

 private:
  bool Take(char token) {
    SkipSpaceAndComments(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::Status TakeArray() {
    if (Take(']')) return absl::OkStatus();
    do {
      ESCROW_RETURN_IF_ERROR(TakeItem());
    } while (Take(','));
    return Take(']') ? absl::OkStatus() : Refused("the array lacks a ',' or its ']'.");
  }

  absl::Status TakeItem() {
    SkipSpaceAndComments(rest_);
    const auto text = TakeJsonValue(rest_, kDeepestData);
    if (!text.ok()) return Refused(text.status().message(), ".");
    const auto item = nlohmann::json::parse(*text);
    if (!item.is_object()) return Add(item);
    has_objects_ = true;
    const auto value = item.find(field_ == "id" && item.contains("dry_run") ? "ids" : field_);
    if (value == item.end()) {
      return Refused("an object has no field '", field_, "'. --column names another field.");
    }
    if (!value->is_array()) return Add(*value);
    for (const nlohmann::json& each : *value) ESCROW_RETURN_IF_ERROR(Add(each));
    return absl::OkStatus();
  }

  absl::Status Add(const nlohmann::json& value) {
    if (values_.size() == kLongestList)
      return Refused("it has over ", kLongestList, " items. Split it.");
    if (value.is_number_integer()) {
      values_.push_back(value.dump());
    } else if (value.is_string() && !value.get_ref<const std::string&>().empty()) {
      values_.push_back(value.get<std::string>());
    } else {
      return Refused("an id or a key must be a whole number, or a string that is not empty.");
    }
    return absl::OkStatus();
  }

  const std::string_view text_;
  std::string_view rest_;
  const std::string& field_;
  std::vector<std::string> values_;
  bool has_objects_ = false;
};

}  // namespace

bool BeginsAsJson(std::string_view text) {
  const auto take_any_of = [&](std::string_view tokens) {
    SkipSpaceAndComments(text);
    if (text.empty() || tokens.find(text.front()) == std::string_view::npos) return false;
    text.remove_prefix(1);
    return true;
  };
  if (take_any_of("{")) return take_any_of("\"}");
  if (!take_any_of("[")) return false;
  if (take_any_of("{\"")) return true;
  text.remove_prefix(std::min(text.find_first_not_of("0123456789"), text.size()));
  return take_any_of(",]") || text.empty();
}

absl::StatusOr<JsonList> ParseJsonList(std::string_view text, const std::string& field) {
  return JsonListParser(text, field).Parse();
}

}  // namespace escrow::ctl
