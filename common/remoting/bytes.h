// Big-endian integers and length-prefixed bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace escrow::api::rocketmq::remoting {

// Past the end it gives zeros and empty texts, and is no longer ok().
class ByteReader {
 public:
  explicit ByteReader(absl::string_view bytes) : rest_(bytes) {}

  absl::string_view Take(std::size_t size) {
    if (size > rest_.size()) {
      ok_ = false;
      rest_ = {};
      return {};
    }
    const absl::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename Int>
  Int Read() {
    std::uint64_t value = 0;
    for (const char byte : Take(sizeof(Int))) value = value << 8 | static_cast<std::uint8_t>(byte);
    return static_cast<Int>(value);
  }

  template <typename Length>
  absl::string_view ReadSized() {
    return Take(Read<Length>());
  }

  bool ok() const { return ok_; }
  absl::string_view rest() const { return rest_; }

 private:
  absl::string_view rest_;
  bool ok_ = true;
};

template <typename Int>
void StoreInt(char* at, std::uint64_t value) {
  for (std::size_t i = sizeof(Int); i-- > 0; value >>= 8) at[i] = static_cast<char>(value);
}

template <typename Int>
void AppendInt(std::string& out, std::uint64_t value) {
  std::array<char, sizeof(Int)> bytes{};
  StoreInt<Int>(bytes.data(), value);
  out.append(bytes.data(), bytes.size());
}

template <typename Length>
void AppendSized(std::string& out, absl::string_view bytes) {
  AppendInt<Length>(out, bytes.size());
  out.append(bytes.data(), bytes.size());
}

}  // namespace escrow::api::rocketmq::remoting
