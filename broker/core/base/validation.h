// Checks of a request that need no state.
#pragma once

#include <cstdint>
#include <string>

#include "broker/core/base/refusal.h"
#include "broker/core/base/time.h"

namespace escrow::core {

using Messages = google::protobuf::RepeatedPtrField<v1::Message>;
using Receipts = google::protobuf::RepeatedPtrField<std::string>;

// `what` is the thing named, such as "consumer group".
Refusal ValidateName(absl::string_view what, absl::string_view name);
// Also refuses the broker's own topics.
Refusal ValidateTopicName(absl::string_view name);
// Takes dead-letter topics too.
Refusal ValidateTopicToRead(absl::string_view name);
Refusal ValidateMessages(const Messages& messages);
Refusal ValidateLength(absl::string_view what, absl::string_view text, std::size_t limit);
Refusal ValidateCount(absl::string_view what, std::uint64_t count, std::uint64_t limit);
Refusal ValidateDuration(absl::string_view what, std::uint32_t ms, Millis limit);
Refusal ValidateOutcome(v1::Outcome outcome);
// What is recorded with an operator's action.
Refusal ValidateOperator(absl::string_view name, absl::string_view reason);
Refusal ParsePageSize(std::uint32_t asked, int& page_size);
// Leaves `number` as it is for an empty token.
Refusal ParsePageToken(const std::string& token, std::uint64_t& number);
v1::Error RefusePageToken(const std::string& token);
Refusal ParseId(absl::string_view text, TransactionId& id);
// An operator asks about whatever text is at hand, so what is no id is simply not found.
Refusal ParseIdForOperator(absl::string_view text, TransactionId& id);

}  // namespace escrow::core
