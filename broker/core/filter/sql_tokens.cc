#include "broker/core/filter/sql_tokens.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace escrow::core::sql {
namespace {

constexpr auto kKeywords = std::to_array<absl::string_view>(
    {"AND", "BETWEEN", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "TRUE"});
constexpr auto kRocketMqKeywords =
    std::to_array<absl::string_view>({"CONTAINS", "ENDSWITH", "STARTSWITH"});
constexpr auto kJmsKeywords = std::to_array<absl::string_view>({"ESCAPE", "LIKE"});
// Longest first.
constexpr auto kOperators = std::to_array<absl::string_view>(
    {"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-", "*", "/"});

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; }

// Of the one that the text begins with, or 0.
std::size_t LengthOfJavaIdentifier(absl::string_view text) {
  static constexpr const char* kPattern =
      R"([\pL\p{Nl}\p{Sc}\p{Pc}][\pL\p{Nl}\p{Sc}\p{Pc}\p{Nd}\p{Mc}\p{Mn}\p{Cf}]*)";
  static const RE2& identifier = *new RE2(kPattern);
  re2::StringPiece rest(text.data(), text.size());
  return RE2::Consume(&rest, identifier) ? text.size() - rest.size() : 0;
}

class Scanner {
 public:
  Scanner(absl::string_view text, Dialect dialect)
      : is_jms_(dialect == Dialect::kJms), size_(text.size()), rest_(text) {}

  absl::StatusOr<Token> Next() {
    ESCROW_RETURN_IF_ERROR(SkipBlanks());
    Token token{.column = column()};
    if (rest_.empty()) return token;
    if (rest_.front() == '\'') return TakeString(std::move(token));
    if (absl::ascii_isdigit(rest_.front()) || rest_.front() == '.')
      return TakeNumber(std::move(token));
    if (const std::size_t length = LengthOfWord(); length > 0)
      return TakeWord(std::move(token), length);
    for (const absl::string_view symbol : kOperators) {
      if (absl::ConsumePrefix(&rest_, symbol))
        return Token{Token::Kind::kSymbol, std::string(symbol), token.column};
    }
    return ErrorAt(column(), absl::StartsWith(rest_, "!=") ? "write <> for !="
                             : rest_.front() == '"'        ? "strings take single quotes"
                                                           : "this character has no meaning");
  }

 private:
  std::size_t column() const { return size_ - rest_.size() + 1; }

  std::string Take(std::size_t length) {
    std::string taken(rest_.substr(0, length));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::Status SkipBlanks() {
    while (true) {
      rest_ = absl::StripLeadingAsciiWhitespace(rest_);
      if (is_jms_) return absl::OkStatus();  // It has no comments.
      if (absl::StartsWith(rest_, "--")) {
        Take(rest_.find_first_of("\r\n"));
      } else if (absl::StartsWith(rest_, "/*")) {
        const std::size_t end = rest_.find("*/", 2);
        if (end == absl::string_view::npos) return ErrorAt(column(), "this comment does not end");
        Take(end + 2);
      } else {
        return absl::OkStatus();
      }
    }
  }

  absl::StatusOr<Token> TakeString(Token token) {
    token.kind = Token::Kind::kString;
    for (bool first = true; absl::ConsumePrefix(&rest_, "'"); first = false) {
      if (!first) token.text += '\'';
      token.text += Take(rest_.find('\''));
      if (!absl::ConsumePrefix(&rest_, "'"))
        return ErrorAt(token.column, "this string does not end");
    }
    return token;
  }

  Token TakeNumber(Token token) {
    std::size_t length = 1;
    const char exponent = absl::StartsWithIgnoreCase(rest_, "0x") ? 'p' : 'e';
    const auto continues = [&](char previous, char c) {
      return IsWordCharacter(c) || c == '.' ||
             ((c == '+' || c == '-') && absl::ascii_tolower(previous) == exponent);
    };
    while (length < rest_.size() && continues(rest_[length - 1], rest_[length])) ++length;
    token.kind = Token::Kind::kNumber;
    token.text = Take(length);
    if (!is_jms_ && absl::ascii_toupper(token.text.back()) == 'L') token.text.pop_back();
    return token;
  }

  std::size_t LengthOfWord() const {
    const std::size_t ascii = std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin();
    const bool may_go_on = is_jms_ && ascii < rest_.size() && !absl::ascii_isascii(rest_[ascii]);
    return may_go_on ? LengthOfJavaIdentifier(rest_) : ascii;
  }

  bool IsKeyword(absl::string_view upper) const {
    const auto is_in = [&](const auto& words) { return std::ranges::count(words, upper) > 0; };
    return is_in(kKeywords) || (is_jms_ ? is_in(kJmsKeywords) : is_in(kRocketMqKeywords));
  }

  Token TakeWord(Token token, std::size_t length) {
    token.kind = Token::Kind::kName;
    token.text = Take(length);
    if (std::string upper = absl::AsciiStrToUpper(token.text); IsKeyword(upper)) {
      token = {Token::Kind::kSymbol, std::move(upper), token.column};
    }
    return token;
  }

  const bool is_jms_;
  const std::size_t size_;
  absl::string_view rest_;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(absl::string_view text, Dialect dialect) {
  Scanner scanner(text, dialect);
  std::vector<Token> tokens;
  do {
    ESCROW_ASSIGN_OR_RETURN(tokens.emplace_back(), scanner.Next());
  } while (tokens.back().kind != Token::Kind::kEnd);
  return tokens;
}

absl::Status ErrorAt(std::size_t column, absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("at column ", column, ", ", what));
}

}  // namespace escrow::core::sql
