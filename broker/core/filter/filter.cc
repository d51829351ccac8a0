#include "broker/core/filter/filter.h"

#include <xxhash.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "broker/core/base/config.h"
#include "broker/core/filter/jms_parser.h"
#include "broker/core/filter/jms_program.h"
#include "broker/core/filter/sql_parser.h"

namespace escrow::core {

Refusal Filter::Parse(const v1::Filter& text, std::shared_ptr<const Filter>& filter) {
  const std::string& expression = ExpressionOf(text);
  const auto refuse = [&](const auto&... cause) {
    return Refuse(v1::Error::INVALID_FILTER, "the filter ", Quote(expression), " ", cause...);
  };
  if (expression.size() > limits::kFilterBytes) {
    return refuse("is over ", FormatByteSize(limits::kFilterBytes), " long");
  }
  Filter parsed;
  const absl::string_view trimmed = absl::StripAsciiWhitespace(expression);
  if (trimmed.empty() && !text.has_sql()) return kAccepted;
  if (text.has_sql() || text.has_jms()) {
    absl::StatusOr<sql::Program> program =
        (text.has_sql() ? sql::Parse : jms::Parse)(expression, limits::kFilterDepth);
    if (!program.ok()) return refuse("is malformed: ", program.status().message());
    parsed.test_ = *std::move(program);
    text.has_sql() ? parsed.text_.set_sql(std::string(trimmed))
                   : parsed.text_.set_jms(std::string(trimmed));
  } else {
    if (trimmed == "*") return kAccepted;
    Tags& tags = std::get<Tags>(parsed.test_);
    for (const absl::string_view tag : absl::StrSplit(trimmed, "||", absl::SkipWhitespace())) {
      tags.emplace_back(absl::StripAsciiWhitespace(tag));
    }
    if (tags.empty()) return refuse("names no tag; write it like 'red || blue'");
    std::ranges::sort(tags);
    tags.erase(std::unique(tags.begin(), tags.end()), tags.end());
    // Parsing it again has to give the same filter, and spaces could make it too long.
    std::string joined = absl::StrJoin(tags, " || ");
    const bool is_safe = joined.size() <= limits::kFilterBytes && joined != "*";
    parsed.text_.set_tags(is_safe ? std::move(joined) : std::string(trimmed));
  }
  filter = std::make_shared<const Filter>(std::move(parsed));
  return kAccepted;
}

const v1::Filter& Filter::TextOf(const Filter* filter) {
  static const v1::Filter kEverything = [] {
    v1::Filter text;
    text.set_tags("*");
    return text;
  }();
  return filter != nullptr ? filter->text_ : kEverything;
}

Filter::Id Filter::IdOf(const v1::Filter& text) {
  const std::string& expression = ExpressionOf(text);
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(expression.data(), expression.size(), text.expression_case());
  return {hash.high64, hash.low64};
}

bool Filter::Matches(const v1::StoredMessage& stored) const {
  const v1::Message& message = stored.message();
  if (const Tags* tags = std::get_if<Tags>(&test_)) {
    return std::ranges::binary_search(*tags, message.tag());
  }
  if (text_.has_jms()) return jms::IsTrue(std::get<sql::Program>(test_), stored);
  return sql::IsTrue(std::get<sql::Program>(test_),
                     [&](const std::string& name) -> const std::string* {
                       if (name == "TAGS" && !message.tag().empty()) return &message.tag();
                       if (name == "EVENT_TYPE" && message.has_event())
                         return &message.event().type();
                       const auto property = message.properties().find(name);
                       return property == message.properties().end() ? nullptr : &property->second;
                     });
}

std::size_t Filter::SpaceUsed() const {
  // The characters are kept twice: in the text, and in the test's strings.
  std::size_t bytes = sizeof(Filter) + (2 * ExpressionOf(text_).size());
  if (const Tags* tags = std::get_if<Tags>(&test_)) {
    return bytes + (tags->capacity() * sizeof(std::string));
  }
  const auto& program = std::get<sql::Program>(test_);
  for (const sql::Step& step : program) bytes += step.texts.capacity() * sizeof(std::string);
  return bytes + (program.capacity() * sizeof(sql::Step));
}

}  // namespace escrow::core
