// A request or a reply on the wire:
//
//   i32 length of the rest | u8 format | u24 length of the header | header | body
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace escrow::api::rocketmq::remoting {

inline constexpr std::size_t kLengthBytes = 4;
inline constexpr std::size_t kMaxFrameBytes = 16 * kMiB;
// Holds a message's 32 KiB of properties, even if JSON escapes every byte.
inline constexpr std::size_t kMaxHeaderBytes = 256 * kKiB;
inline constexpr std::size_t kMaxFields = 64;

enum class Format : std::uint8_t { kJson = 0, kBinary = 1 };

struct Header {
  static constexpr std::int32_t kReply = 1;
  static constexpr std::int32_t kOneWay = 2;

  bool is_reply() const { return (flag & kReply) != 0; }
  bool is_one_way() const { return (flag & kOneWay) != 0; }

  Format format = Format::kJson;
  std::int32_t code = 0;
  // A reply has that of its request.
  std::int32_t opaque = 0;
  std::int32_t flag = 0;
  // The ordinal of the sender's release: 4.9.8 is 409.
  std::int32_t version = 0;
};

// All of its text but the body is UTF-8.
struct Frame : Header {
  // Empty if there is none.
  absl::string_view Field(absl::string_view name) const;

  absl::string_view remark;
  std::vector<std::pair<absl::string_view, absl::string_view>> fields;
  absl::string_view body;
};

class FrameDecoder {
 public:
  FrameDecoder();
  ~FrameDecoder();

  // Takes what follows the length. The frame points into that and into the decoder, until the next
  // call.
  absl::Status Decode(absl::string_view bytes);
  const Frame& frame() const { return frame_; }

 private:
  struct Json;

  absl::Status DecodeJson(absl::string_view header);
  absl::Status DecodeBinary(absl::string_view header);

  const std::unique_ptr<Json> json_;
  Frame frame_;
};

// For arguments only, since it refers to a temporary.
struct FieldToWrite {
  absl::string_view name;
  const absl::AlphaNum& value;
};
using Fields = std::initializer_list<FieldToWrite>;

// Leaves out the fields that are empty.
void AppendFrame(std::string& out, const Header& header, absl::string_view remark, Fields fields,
                 absl::string_view body);

}  // namespace escrow::api::rocketmq::remoting
