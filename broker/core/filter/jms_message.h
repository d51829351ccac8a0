// A message as a JMS selector sees it: typed headers and properties. `Filter` in consumer.proto has
// the mapping.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "escrow/v1/types.pb.h"

namespace escrow::core::jms {

// Also the truth value "unknown".
struct Null {};
// The result of arithmetic on what is no number. Every comparison with it is false.
struct Mismatch {};
// The numbers come in the order of Java's numeric promotion, which makes a byte or short an int.
using Value = std::variant<Null, Mismatch, bool, absl::string_view, std::int32_t, std::int64_t,
                           float, double>;

// It and its values refer to the message.
class MessageView {
 public:
  explicit MessageView(const v1::StoredMessage& stored) : stored_(stored) {}

  Value Get(const std::string& name);

 private:
  std::optional<Value> GetHeader(const std::string& name);
  const std::string* FindProperty(const std::string& name) const;
  // The JVM's letter for it, or 0 for a string.
  char TypeOf(absl::string_view name);

  const v1::StoredMessage& stored_;
  // These are filled when they are first needed.
  std::optional<absl::flat_hash_map<absl::string_view, char>> types_;
  std::string message_id_;
};

}  // namespace escrow::core::jms
