#include "broker/api/grpc/parsed_size.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace escrow::api {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Besides its bytes on the wire, and with its share of a list that has doubled.
constexpr std::size_t kPerMessage = 256;
// A string, a map's entry, a number in a list, or a field that this release does not know.
constexpr std::size_t kPerValue = 64;

// Of a field with a length that is no message. In a packed list, each byte may be a number.
std::size_t CountValues(const FieldDescriptor* field, int length) {
  return field != nullptr && field->is_packable() ? length : 1;
}

// Adds up the fields before the input's limit. No request's type contains itself, so the depth is
// that of the schema.
bool AddFields(CodedInputStream& input, const Descriptor& type, std::size_t& total) {
  while (input.BytesUntilLimit() > 0 && total <= kMaxParsedBytes) {
    const std::uint32_t tag = input.ReadTag();
    const WireFormatLite::WireType wire_type = WireFormatLite::GetTagWireType(tag);
    const FieldDescriptor* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (wire_type != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      // Proto3 has no groups.
      if (wire_type == WireFormatLite::WIRETYPE_START_GROUP) return false;
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      total += kPerValue;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || length > input.BytesUntilLimit()) return false;
    if (field == nullptr || field->message_type() == nullptr) {
      total += kPerValue * CountValues(field, length);
      if (!input.Skip(length)) return false;
      continue;
    }
    total += field->is_map() ? kPerValue : kPerMessage;
    const CodedInputStream::Limit outer = input.PushLimit(length);
    if (!AddFields(input, *field->message_type(), total)) return false;
    input.PopLimit(outer);
  }
  return true;
}

}  // namespace

std::optional<std::size_t> ParsedSize(google::protobuf::io::ZeroCopyInputStream& bytes,
                                      std::size_t size, const Descriptor& type) {
  CodedInputStream input(&bytes);
  input.PushLimit(static_cast<int>(size));
  std::size_t total = size;
  return AddFields(input, type, total) ? std::optional(total) : std::nullopt;
}

}  // namespace escrow::api
