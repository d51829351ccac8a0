// Writing JSON by hand, since RocketMQ's has maps whose keys are objects.
#pragma once

#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"

namespace escrow::api::rocketmq::remoting {

// With its quotes. `text` is UTF-8.
inline void AppendJsonString(std::string& out, absl::string_view text) {
  constexpr absl::string_view kHex = "0123456789abcdef";
  out.push_back('"');
  std::size_t copied = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    out.append(text.data() + copied, i - copied);
    copied = i + 1;
    if (byte < ' ') {
      out.append({'\\', 'u', '0', '0', kHex[byte >> 4], kHex[byte & 15U]});
    } else {
      out.append({'\\', text[i]});
    }
  }
  out.append(text.data() + copied, text.size() - copied).push_back('"');
}

inline std::string JsonString(absl::string_view text) {
  std::string out;
  AppendJsonString(out, text);
  return out;
}

std::string JsonArray(const auto& texts) {
  const auto quote = [](std::string* out, absl::string_view text) { AppendJsonString(*out, text); };
  return "[" + absl::StrJoin(texts, ",", quote) + "]";
}

}  // namespace escrow::api::rocketmq::remoting
