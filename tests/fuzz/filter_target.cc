// Any text is either refused as a filter, with a reason, or can be tried on any message.
#include <glog/logging.h>

#include "broker/core/filter/filter.h"
#include "tests/fuzz/targets.h"

namespace escrow::fuzz {
namespace {

// Nothing if it is refused.
std::optional<bool> Verdict(const v1::Filter& text, const v1::Message& message) {
  std::shared_ptr<const core::Filter> filter;
  if (const core::Refusal refusal = core::Filter::Parse(text, filter)) {
    CHECK_EQ(refusal->code(), v1::Error::INVALID_FILTER);
    return std::nullopt;
  }
  return filter == nullptr || filter->Matches(message);
}

}  // namespace

void FuzzFilter(absl::string_view input) {
  v1::Message message;
  message.set_tag("red");
  message.mutable_properties()->insert({{"n", "5"}, {"s", "text"}, {"b", "true"}, {"e", "1e999"}});
  v1::Filter text;
  text.set_tags(std::string(input));
  Verdict(text, message);

  text.set_sql(std::string(input));
  if (Verdict(text, message) != true) return;
  text.set_sql(absl::StrCat("NOT (", input, "\n)"));
  CHECK(Verdict(text, message) != true) << "a condition and its negation both match";
}

std::vector<std::string> FilterSeeds() {
  return {"red || blue", "n BETWEEN -1.5 AND 1e3 OR NOT (b = TRUE) -- c",
          "TAGS NOT IN ('a', 'it''s') AND x IS NULL /* c */",
          "s CONTAINS 'x' AND s STARTSWITH 't' AND s NOT ENDSWITH 'y' AND +e >= 12L AND n <> s"};
}

}  // namespace escrow::fuzz
