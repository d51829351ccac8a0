#include "broker/core/filter/sql_tokens.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace escrow::core::sql {
namespace {

constexpr auto kKeywords =
    std::to_array<absl::string_view>({"AND", "BETWEEN", "CONTAINS", "ENDSWITH", "FALSE", "IN", "IS",
                                      "NOT", "NULL", "OR", "STARTSWITH", "TRUE"});
// Longest first.
constexpr auto kOperators =
    std::to_array<absl::string_view>({"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"});

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; }

class Scanner {
 public:
  explicit Scanner(absl::string_view text) : size_(text.size()), rest_(text) {}

  absl::StatusOr<Token> Next() {
    ESCROW_RETURN_IF_ERROR(SkipBlanks());
    Token token{.column = column()};
    if (rest_.empty()) return token;
    if (rest_.front() == '\'') return TakeString(std::move(token));
    if (absl::ascii_isdigit(rest_.front()) || rest_.front() == '.')
      return TakeNumber(std::move(token));
    if (IsWordCharacter(rest_.front())) return TakeWord(std::move(token));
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
    const auto continues = [&](char previous, char c) {
      return IsWordCharacter(c) || c == '.' ||
             ((c == '+' || c == '-') && absl::ascii_tolower(previous) == 'e');
    };
    while (length < rest_.size() && continues(rest_[length - 1], rest_[length])) ++length;
    token.kind = Token::Kind::kNumber;
    token.text = Take(length);
    if (absl::ascii_toupper(token.text.back()) == 'L') token.text.pop_back();
    return token;
  }

  Token TakeWord(Token token) {
    token.kind = Token::Kind::kName;
    token.text = Take(std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin());
    if (std::string upper = absl::AsciiStrToUpper(token.text);
        std::ranges::count(kKeywords, upper) > 0) {
      token = {Token::Kind::kSymbol, std::move(upper), token.column};
    }
    return token;
  }

  const std::size_t size_;
  absl::string_view rest_;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(absl::string_view text) {
  Scanner scanner(text);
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
