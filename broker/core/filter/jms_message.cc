#include "broker/core/filter/jms_message.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace escrow::core::jms {
namespace {

constexpr std::int32_t kDefaultPriority = 4;

// A text that is not of its declared type stays a string.
Value Convert(absl::string_view text, char type) {
  if (type == 'Z' && (text == "true" || text == "false")) return text == "true";
  if (std::int32_t number = 0;
      (type == 'B' || type == 'S' || type == 'I') && absl::SimpleAtoi(text, &number)) {
    return number;
  }
  if (std::int64_t number = 0; type == 'J' && absl::SimpleAtoi(text, &number)) return number;
  if (float number = 0; type == 'F' && absl::SimpleAtof(text, &number)) return number;
  if (double number = 0; type == 'D' && absl::SimpleAtod(text, &number)) return number;
  return text;
}

Value TextOrNull(absl::string_view text) { return text.empty() ? Value(Null()) : Value(text); }

}  // namespace

Value MessageView::Get(const std::string& name) {
  if (absl::StartsWith(name, "JMS")) {
    if (const std::optional<Value> header = GetHeader(name)) return *header;
  }
  const std::string* text = FindProperty(name);
  return text != nullptr ? Convert(*text, TypeOf(name)) : Value(Null());
}

std::optional<Value> MessageView::GetHeader(const std::string& name) {
  const v1::Message& message = stored_.message();
  if (name == "JMSType") return TextOrNull(message.tag());
  if (name == "JMSXGroupID") return TextOrNull(message.ordering_key());
  if (name == "JMSTimestamp") {
    const std::int64_t born_at_ms = message.origin().born_at_ms();
    return Value(born_at_ms != 0 ? born_at_ms : stored_.sent_at_ms());
  }
  if (name == "JMSMessageID") {
    if (message_id_.empty()) {
      const std::string* own = FindProperty("JMS_EscrowID");
      message_id_ = absl::StrCat("ID:", own != nullptr ? *own : stored_.transaction_id());
      if (own == nullptr && stored_.part() > 0) absl::StrAppend(&message_id_, ".", stored_.part());
    }
    return Value(absl::string_view(message_id_));
  }
  const std::string* text = FindProperty(name);
  if (name == "JMSPriority") {
    std::int32_t priority = 0;
    return Value(text != nullptr && absl::SimpleAtoi(*text, &priority) ? priority
                                                                       : kDefaultPriority);
  }
  if (name == "JMSDeliveryMode" && text == nullptr) return Value(absl::string_view("PERSISTENT"));
  return std::nullopt;
}

const std::string* MessageView::FindProperty(const std::string& name) const {
  const auto& properties = stored_.message().properties();
  const auto found = properties.find(name);
  return found == properties.end() ? nullptr : &found->second;
}

char MessageView::TypeOf(absl::string_view name) {
  if (!types_) {
    types_.emplace();
    const std::string* listed = FindProperty("JMS_EscrowTypes");
    if (listed == nullptr) return 0;
    for (const absl::string_view entry : absl::StrSplit(*listed, ' ')) {
      if (entry.size() > 2 && entry[1] == ':') types_->emplace(entry.substr(2), entry[0]);
    }
  }
  const auto found = types_->find(name);
  return found == types_->end() ? '\0' : found->second;
}

}  // namespace escrow::core::jms
