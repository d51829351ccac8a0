#include "broker/core/base/ids.h"

#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace escrow::core {
namespace {

constexpr std::size_t kHexDigits = 16;
// Leaves room to count on from any sequence number.
constexpr std::uint64_t kMaxSequence = std::uint64_t{1} << 62;

template <typename Number>
std::optional<Number> ParseDecimal(absl::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<std::uint64_t> ParseHex(absl::string_view text) {
  if (text.size() != kHexDigits) return std::nullopt;
  std::uint64_t number = 0;
  for (const char digit : text) {
    const bool is_letter = digit >= 'a' && digit <= 'f';
    if (!is_letter && !absl::ascii_isdigit(digit)) return std::nullopt;
    number = (number << 4) | (is_letter ? digit - 'a' + 10 : digit - '0');
  }
  return number;
}

// Cuts `text` at the first `separator`, and gives what was before it.
absl::string_view TakeField(absl::string_view& text, char separator) {
  const absl::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

}  // namespace

OrderingKey HashOrderingKey(absl::string_view key) {
  return key.empty() ? OrderingKey::kNone : OrderingKey{XXH3_64bits(key.data(), key.size()) | 1};
}

ConnectionId HashAddress(absl::string_view address) {
  return ConnectionId{XXH3_64bits(address.data(), address.size())};
}

OwnerId HashOwner(absl::string_view owner) {
  return OwnerId{XXH3_64bits(owner.data(), owner.size())};
}

std::uint64_t HashDefinition(absl::string_view definition) {
  return definition.empty() ? 0 : XXH3_64bits(definition.data(), definition.size()) | 1;
}

EventIdentity EventIdentity::Of(absl::string_view topic, absl::string_view source,
                                absl::string_view id) {
  const std::string text = absl::StrCat(topic, " ", source.size(), " ", source, id);
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return {hash.high64, hash.low64};
}

std::string ToString(ProducerId id) { return absl::StrCat(absl::Hex(Raw(id), absl::kZeroPad16)); }

std::optional<ProducerId> ParseProducerId(absl::string_view text) {
  const auto number = ParseHex(text);
  return number ? std::optional(ProducerId{*number}) : std::nullopt;
}

std::optional<TransactionId> TransactionId::Parse(absl::string_view text) {
  const auto producer = ParseProducerId(TakeField(text, '-'));
  const auto sequence = ParseDecimal<std::uint64_t>(text);
  if (!producer || !sequence || text.front() == '0' || *sequence > kMaxSequence)
    return std::nullopt;
  return TransactionId{*producer, *sequence};
}

std::string TransactionId::ToString() const {
  return absl::StrCat(absl::Hex(Raw(producer), absl::kZeroPad16), "-", sequence);
}

std::optional<MessageId> MessageId::Parse(absl::string_view text) {
  const auto transaction = TransactionId::Parse(TakeField(text, '.'));
  const auto part = text.empty() ? 0 : ParseDecimal<std::uint32_t>(text);
  if (!transaction || !part) return std::nullopt;
  return MessageId{*transaction, *part};
}

std::string MessageId::ToString() const {
  return part == 0 ? transaction.ToString() : absl::StrCat(transaction.ToString(), ".", part);
}

std::optional<Receipt> Receipt::Parse(absl::string_view text) {
  const auto subscription = ParseHex(TakeField(text, '.'));
  const auto offset = ParseDecimal<std::uint64_t>(TakeField(text, '.'));
  const auto attempt = ParseDecimal<std::uint32_t>(text);
  if (!subscription || !offset || attempt.value_or(0) == 0) return std::nullopt;
  return Receipt{SubscriptionId{*subscription}, *offset, *attempt};
}

std::string Receipt::ToString() const {
  return absl::StrCat(absl::Hex(Raw(subscription), absl::kZeroPad16), ".", offset, ".", attempt);
}

}  // namespace escrow::core
