// How the core says no.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "broker/core/base/ids.h"
#include "escrow/v1/types.pb.h"

namespace escrow::core {

// Nothing means that the request is accepted.
using Refusal = std::optional<v1::Error>;
inline constexpr std::nullopt_t kAccepted = std::nullopt;

#define ESCROW_RETURN_IF_REFUSED(expression)            \
  do {                                                  \
    if (Refusal refused = (expression)) return refused; \
  } while (false)

template <typename... Pieces>
v1::Error Refuse(v1::Error::Code code, const Pieces&... pieces) {
  v1::Error error;
  error.set_code(code);
  error.set_message(absl::StrCat(pieces...));
  return error;
}

// A client's text, made short and harmless for a message.
std::string Quote(absl::string_view text);
// Such as "committed by operator 'ops' at TIME".
std::string Describe(const v1::Decision& decision);

v1::Error RefuseUnreadable(const absl::Status& cause);
v1::Error RefuseUnknownTopic(absl::string_view name);
v1::Error RefuseUnknownGroup(absl::string_view group, absl::string_view topic);
v1::Error RefuseUnknownTransaction(TransactionId id);
// Says by whom and when the transaction was decided.
v1::Error RefuseDecided(TransactionId id, const v1::Decision& decision);

}  // namespace escrow::core
