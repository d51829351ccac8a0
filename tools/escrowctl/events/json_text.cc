#include "tools/escrowctl/events/json_text.h"

#include <algorithm>

#include "nlohmann/json.hpp"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

constexpr std::string_view kJsonSpace = " \t\r\n";

// A string, a bracket, a separator, one space, or a word. `text` must not be empty.
std::string_view TakeToken(std::string_view& text) {
  std::size_t size = 1;
  if (text.front() == '"') {
    while (size < text.size() && text[size] != '"' && text[size] != '\n') {
      size += text[size] == '\\' ? 2 : 1;
    }
    ++size;
  } else {
    size = std::max(size, text.find_first_of("\"{}[],: \t\r\n"));
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(token.size());
  return token;
}

// As far as the brackets go. Gives the depth that it reached.
int SkipValue(std::string_view& text) {
  int deepest = 0;
  for (int depth = 0; !text.empty();) {
    const char first = TakeToken(text).front();
    if (first == '{' || first == '[') deepest = std::max(deepest, ++depth);
    if (first == '}' || first == ']') --depth;
    if (depth <= 0) break;
  }
  return deepest;
}

std::string_view TakeUnchecked(std::string_view& text) {
  const std::string_view before = text;
  SkipValue(text);
  return before.substr(0, before.size() - text.size());
}

// Moves `text` from the start of `value` to its mistake.
absl::Status ExplainMistake(std::string_view value, std::string_view& text) {
  std::string cause;
  try {
    const auto keep_nothing = [](int, auto, auto&) { return false; };
    std::ignore = nlohmann::json::parse(value, keep_nothing);
  } catch (const nlohmann::json::parse_error& error) {
    text.remove_prefix(std::min(error.byte, value.size() + 1) - 1);
    cause = error.what();
    cause.erase(0, cause.find(": ") + 2);
  } catch (const nlohmann::json::exception& error) {
    cause = error.what();
    cause.erase(0, cause.find("] ") + 2);
  }
  return Refused("it is not JSON (", Shortened(cause, 160), ")");
}

}  // namespace

void SkipJsonSpace(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kJsonSpace), text.size()));
}

absl::StatusOr<std::string_view> TakeJsonValue(std::string_view& text, int deepest) {
  std::string_view rest = text;
  const int depth = SkipValue(rest);
  const std::string_view value = text.substr(0, text.size() - rest.size());
  // The library would take a zero byte for the end, and skip a byte order mark.
  if (value.find('\0') != std::string_view::npos || value.starts_with('\xEF') || !IsUtf8(value)) {
    return Refused("it is not JSON in UTF-8; UTF-16 and other encodings must be saved as UTF-8");
  }
  if (!nlohmann::json::accept(value)) return ExplainMistake(value, text);
  if (depth > deepest) return Refused("its data is nested more than ", kDeepestData, " deep");
  text = rest;
  return value;
}

bool IsOneLineOfJson(std::string_view text) {
  return text.find_first_of("\r\n") == std::string_view::npos &&
         TakeJsonValue(text, kDeepestData).ok() && text.empty();
}

std::string OnOneLine(std::string_view value) {
  if (value.find_first_of("\r\n") == std::string_view::npos) return std::string(value);
  std::string line;
  for (; !value.empty(); SkipJsonSpace(value)) line += TakeToken(value);
  return line;
}

bool TakeJsonMember(std::string_view& object, std::string& name, std::string_view& value) {
  const auto take = [&] {
    SkipJsonSpace(object);
    return TakeUnchecked(object);
  };
  SkipJsonSpace(object);
  if (TakeToken(object) == "}") return false;
  const std::string_view quoted = take();
  if (quoted == "}") return false;
  name = nlohmann::json::parse(quoted).get<std::string>();
  take();  // The colon.
  value = take();
  return true;
}

}  // namespace escrow::ctl
