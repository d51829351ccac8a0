// Any text is either refused as a filter, with a reason, or can be tried on any message.
#include <glog/logging.h>

#include "broker/core/filter/filter.h"
#include "tests/fuzz/targets.h"

namespace escrow::fuzz {
namespace {

// Nothing if it is refused.
std::optional<bool> Verdict(const v1::Filter& text, const v1::StoredMessage& message) {
  std::shared_ptr<const core::Filter> filter;
  if (const core::Refusal refusal = core::Filter::Parse(text, filter)) {
    CHECK_EQ(refusal->code(), v1::Error::INVALID_FILTER);
    return std::nullopt;
  }
  std::shared_ptr<const core::Filter> remembered;
  CHECK(!core::Filter::Parse(core::Filter::TextOf(filter.get()), remembered));
  const bool matches = filter == nullptr || filter->Matches(message);
  CHECK_EQ(matches, remembered == nullptr || remembered->Matches(message))
      << "its standard spelling means something else";
  return matches;
}

}  // namespace

void FuzzFilter(absl::string_view input) {
  v1::StoredMessage message;
  message.mutable_message()->set_tag("red");
  message.mutable_message()->mutable_properties()->insert({{"n", "5"},
                                                           {"s", "text"},
                                                           {"b", "true"},
                                                           {"e", "1e999"},
                                                           {"JMS_EscrowTypes", "I:n Z:b D:e"}});
  v1::Filter text;
  text.set_tags(std::string(input));
  Verdict(text, message);

  for (const bool is_jms : {false, true}) {
    const auto verdict = [&](const std::string& condition) {
      is_jms ? text.set_jms(condition) : text.set_sql(condition);
      return Verdict(text, message);
    };
    CHECK(verdict(std::string(input)) != true ||
          verdict(absl::StrCat("NOT (", input, "\n)")) != true)
        << "a condition and its negation both match";
  }
}

std::vector<std::string> FilterSeeds() {
  return {"red || blue",
          "n BETWEEN -1.5 AND 1e3 OR NOT (b = TRUE) -- c",
          "TAGS NOT IN ('a', 'it''s') AND x IS NULL /* c */",
          "s CONTAINS 'x' AND s STARTSWITH 't' AND s NOT ENDSWITH 'y' AND +e >= 12L AND n <> s",
          "s NOT LIKE 't_€%!%' ESCAPE '!' AND JMSType IN ('red') OR NOT größe IS NULL",
          "-n * 0x7FFF_FFFF / (017 - 0b1L) + e >= 0x1.8p1f AND JMSPriority NOT BETWEEN 1. AND n"};
}

}  // namespace escrow::fuzz
