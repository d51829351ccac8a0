#include "common/remoting/frame.h"

#include <simdjson.h>

#include <deque>

#include "common/remoting/bytes.h"
#include "common/remoting/json_text.h"
#include "common/utf8.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr int kFormatShift = 24;

absl::Status Malformed(const auto&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

absl::Status TooManyFields() { return Malformed("a header has over ", kMaxFields, " fields"); }

absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

bool IsText(absl::string_view bytes) { return IsUtf8({bytes.data(), bytes.size()}); }

bool ReadInt32(simdjson::dom::element element, std::int32_t& number) {
  std::int64_t wide = 0;
  if (element.get(wide) != simdjson::SUCCESS || !std::in_range<std::int32_t>(wide)) return false;
  number = static_cast<std::int32_t>(wide);
  return true;
}

void AppendJsonHeader(std::string& out, const Header& header, absl::string_view remark,
                      Fields fields) {
  absl::StrAppend(&out, R"({"code":)", header.code, R"(,"flag":)", header.flag,
                  R"(,"language":"JAVA","opaque":)", header.opaque, R"(,"version":)",
                  header.version, R"(,"extFields":{)");
  for (const FieldToWrite& field : fields) {
    if (field.value.size() == 0) continue;
    if (out.back() != '{') out.push_back(',');
    AppendJsonString(out, field.name);
    out.push_back(':');
    AppendJsonString(out, field.value.Piece());
  }
  out.push_back('}');
  if (!remark.empty()) AppendJsonString(out.append(R"(,"remark":)"), remark);
  out.push_back('}');
}

void AppendBinaryHeader(std::string& out, const Header& header, absl::string_view remark,
                        Fields fields) {
  AppendInt<std::int16_t>(out, header.code);
  AppendInt<std::int8_t>(out, /*Java*/ 0);
  AppendInt<std::int16_t>(out, header.version);
  AppendInt<std::int32_t>(out, header.opaque);
  AppendInt<std::int32_t>(out, header.flag);
  AppendSized<std::int32_t>(out, remark);
  AppendInt<std::int32_t>(out, 0);
  const std::size_t start = out.size();
  for (const FieldToWrite& field : fields) {
    if (field.value.size() == 0) continue;
    AppendSized<std::int16_t>(out, field.name);
    AppendSized<std::int32_t>(out, field.value.Piece());
  }
  StoreInt<std::int32_t>(&out[start - kLengthBytes], out.size() - start);
}

}  // namespace

absl::string_view Frame::Field(absl::string_view name) const {
  for (const auto& [each, value] : fields) {
    if (each == name) return value;
  }
  return {};
}

struct FrameDecoder::Json {
  absl::Status ReadFields(simdjson::dom::element element, Frame& frame) {
    if (element.is_null()) return absl::OkStatus();
    simdjson::dom::object fields;
    if (element.get(fields) != simdjson::SUCCESS) return Malformed("extFields is no object");
    for (const auto [name, value] : fields) {
      if (frame.fields.size() == kMaxFields) return TooManyFields();
      if (value.is_null()) continue;
      std::string_view text;
      // The C++ client leaves numbers unquoted.
      if (value.get(text) != simdjson::SUCCESS)
        text = spelled.emplace_back(simdjson::minify(value));
      frame.fields.emplace_back(ToAbsl(name), ToAbsl(text));
    }
    return absl::OkStatus();
  }

  simdjson::dom::parser parser;
  // The header, with the padding that the parser reads past its end.
  std::string padded;
  std::deque<std::string> spelled;
};

FrameDecoder::FrameDecoder() : json_(std::make_unique<Json>()) {}

FrameDecoder::~FrameDecoder() = default;

absl::Status FrameDecoder::Decode(absl::string_view bytes) {
  ByteReader reader(bytes);
  const auto word = reader.Read<std::uint32_t>();
  const std::size_t header_bytes = word & ((1U << kFormatShift) - 1);
  if (header_bytes > kMaxHeaderBytes) {
    return Malformed("a header is over the limit of ", FormatByteSize(kMaxHeaderBytes));
  }
  const absl::string_view header = reader.Take(header_bytes);
  if (!reader.ok()) return Malformed("a frame is shorter than its header");
  static_cast<Header&>(frame_) = {.format = static_cast<Format>(word >> kFormatShift)};
  frame_.remark = {};
  frame_.fields.clear();
  frame_.body = reader.rest();
  if (frame_.format == Format::kJson) return DecodeJson(header);
  if (frame_.format == Format::kBinary) return DecodeBinary(header);
  return Malformed("a header's format is neither JSON nor ROCKETMQ");
}

absl::Status FrameDecoder::DecodeJson(absl::string_view header) {
  json_->spelled.clear();
  json_->padded.assign(header.data(), header.size()).append(simdjson::SIMDJSON_PADDING, ' ');
  simdjson::dom::object object;
  if (const simdjson::error_code error =
          json_->parser.parse(json_->padded.data(), header.size(), false).get(object)) {
    return Malformed("a header is not a JSON object: ", simdjson::error_message(error));
  }
  bool has_code = false;
  for (const auto [name, value] : object) {
    bool is_valid = true;
    if (name == "code") {
      is_valid = has_code = ReadInt32(value, frame_.code);
    } else if (name == "opaque") {
      is_valid = ReadInt32(value, frame_.opaque);
    } else if (name == "flag") {
      is_valid = ReadInt32(value, frame_.flag);
    } else if (name == "version") {
      is_valid = ReadInt32(value, frame_.version);
    } else if (name == "extFields") {
      if (absl::Status read = json_->ReadFields(value, frame_); !read.ok()) return read;
    } else if (std::string_view text; name == "remark" && value.get(text) == simdjson::SUCCESS) {
      frame_.remark = ToAbsl(text);
    }
    if (!is_valid) return Malformed("a header's ", ToAbsl(name), " is not a 32-bit integer");
  }
  return has_code ? absl::OkStatus() : Malformed("a header has no code");
}

absl::Status FrameDecoder::DecodeBinary(absl::string_view header) {
  ByteReader reader(header);
  frame_.code = reader.Read<std::int16_t>();
  reader.Take(/*the language*/ 1);
  frame_.version = reader.Read<std::int16_t>();
  frame_.opaque = reader.Read<std::int32_t>();
  frame_.flag = reader.Read<std::int32_t>();
  frame_.remark = reader.ReadSized<std::uint32_t>();
  ByteReader fields(reader.ReadSized<std::uint32_t>());
  bool is_text = IsText(frame_.remark);
  while (!fields.rest().empty()) {
    if (frame_.fields.size() == kMaxFields) return TooManyFields();
    const absl::string_view name = fields.ReadSized<std::uint16_t>();
    const absl::string_view value = fields.ReadSized<std::uint32_t>();
    is_text = is_text && IsText(name) && IsText(value);
    frame_.fields.emplace_back(name, value);
  }
  if (!reader.ok() || !fields.ok()) return Malformed("a header is cut short");
  return is_text ? absl::OkStatus() : Malformed("a header's text is not UTF-8");
}

void AppendFrame(std::string& out, const Header& header, absl::string_view remark, Fields fields,
                 absl::string_view body) {
  const std::size_t start = out.size();
  out.append(2 * kLengthBytes, '\0');
  header.format == Format::kJson ? AppendJsonHeader(out, header, remark, fields)
                                 : AppendBinaryHeader(out, header, remark, fields);
  const std::size_t header_bytes = out.size() - start - (2 * kLengthBytes);
  StoreInt<std::int32_t>(&out[start], kLengthBytes + header_bytes + body.size());
  StoreInt<std::int32_t>(&out[start + kLengthBytes],
                         static_cast<std::size_t>(header.format) << kFormatShift | header_bytes);
  out.append(body.data(), body.size());
}

}  // namespace escrow::api::rocketmq::remoting
