#include "broker/api/auth/signature.h"

#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "broker/core/base/refusal.h"
#include "common/secrets.h"
#include "common/units.h"

namespace escrow::api {
namespace {

constexpr std::size_t kCompactSize = 16;

absl::string_view ValueAfter(absl::string_view label, absl::string_view header) {
  const std::size_t at = header.find(label);
  if (at == absl::string_view::npos) return "";
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of("/,"));
}

// "20261231T235959Z", or from Rust's client RFC 3339. 0 if it is neither.
std::int64_t UnixMillisOf(absl::string_view date_time) {
  std::string text(date_time);
  if (text.size() == kCompactSize)
    text.insert(13, ":").insert(11, ":").insert(6, "-").insert(4, "-");
  absl::Time time;
  const bool is_time = absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) &&
                       time > absl::UnixEpoch() && time < absl::FromUnixSeconds(1LL << 40);
  return is_time ? absl::ToUnixMillis(time) : 0;
}

bool IsSignedWith(const std::string& secret, const Claim& claim) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> mac{};
  unsigned int size = 0;
  if (HMAC(claim.is_rocketmq ? EVP_sha1() : EVP_sha256(), secret.data(),
           static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(claim.signed_text.data()),
           claim.signed_text.size(), mac.data(), &size) == nullptr) {
    return false;
  }
  const std::string right =
      absl::BytesToHexString({reinterpret_cast<const char*>(mac.data()), size});
  return ConstantTimeEquals(absl::AsciiStrToLower(claim.hex_signature), right);
}

// The offset of the time zone that comes closest to explaining a clock that is so far ahead.
std::chrono::milliseconds NearestZoneOffset(std::chrono::milliseconds ahead) {
  using QuarterHours = std::chrono::duration<std::int64_t, std::ratio<15L * 60>>;
  return std::clamp<QuarterHours>(std::chrono::round<QuarterHours>(ahead), std::chrono::hours(-12),
                                  std::chrono::hours(14));
}

}  // namespace

Claim Claim::OfNative(absl::string_view authorization) {
  if (!absl::ConsumePrefix(&authorization, "Escrow-HMAC-SHA256 ")) return {};
  const std::vector<std::string> parts = absl::StrSplit(authorization, absl::MaxSplits(':', 2));
  std::uint32_t seconds = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &seconds)) return {};
  return {.access_key = parts[0],
          .signed_text = absl::StrCat(parts[0], ":", parts[1]),
          .hex_signature = parts[2],
          .signed_at_ms = std::int64_t{seconds} * 1000};
}

Claim Claim::OfRocketMq(absl::string_view authorization, absl::string_view date_time) {
  return {.is_rocketmq = true,
          .access_key = std::string(ValueAfter("Credential=", authorization)),
          .signed_text = std::string(date_time),
          .hex_signature = std::string(ValueAfter("Signature=", authorization)),
          .signed_at_ms = date_time.empty() ? 0 : UnixMillisOf(date_time),
          .may_be_local_time = date_time.size() == kCompactSize};
}

absl::StatusOr<KeyRef> Verify(const AuthPolicy& policy, const Claim& claim, bool over_tls,
                              std::int64_t now_ms) {
  if (policy.requires_tls && !over_tls) {
    return absl::UnauthenticatedError(
        "the broker takes calls over TLS only; switch TLS on in the client. Access keys beyond "
        "loopback need TLS unless escrow-broker is given --allow-plaintext");
  }
  if (policy.keys == nullptr) return KeyRef();
  if (claim.access_key.empty()) {
    return absl::UnauthenticatedError(
        "the broker needs an access key, and the call has none; give the client a key and its "
        "secret");
  }
  const auto found = policy.keys->find(claim.access_key);
  KeyRef key = found != policy.keys->end() ? found->second : nullptr;
  static const std::string kDummySecret(32, 'x');
  // The key is not named, since it may be a secret that was put in the wrong place.
  if (!IsSignedWith(key ? key->secret : kDummySecret, claim) || key == nullptr) {
    return absl::UnauthenticatedError(
        "the access key is unknown, or its secret is wrong; compare both with the broker's access "
        "file");
  }
  std::chrono::milliseconds ahead(claim.signed_at_ms - now_ms);
  // In plaintext, that would give an eavesdropper a day in which to use the signature.
  if (claim.may_be_local_time && over_tls) ahead -= NearestZoneOffset(ahead);
  const std::chrono::milliseconds skew = std::chrono::abs(ahead);
  if (skew <= key->max_clock_skew) return key;
  return absl::UnauthenticatedError(
      absl::StrCat("the signature of access key ", core::Quote(claim.access_key), " is ",
                   FormatDuration(std::chrono::floor<std::chrono::seconds>(skew)),
                   " away from the broker's time, over its max_clock_skew of ",
                   FormatDuration(key->max_clock_skew), "; set the clocks right",
                   claim.may_be_local_time && !over_tls
                       ? ", and switch TLS on in clients that sign their local time"
                       : ""));
}

}  // namespace escrow::api
