#include "sdk-common/src/uuid.h"

#include <array>
#include <cstdint>
#include <random>

#include "absl/strings/str_cat.h"

namespace escrow::sdk {

std::string RandomUuid() {
  thread_local std::random_device random;
  const std::array<std::uint32_t, 4> words = {random(), (random() & 0xFFFF0FFF) | 0x4000,
                                              (random() & 0x3FFFFFFF) | 0x80000000, random()};
  std::string uuid;
  for (const std::uint32_t word : words) absl::StrAppend(&uuid, absl::Hex(word, absl::kZeroPad8));
  for (const std::size_t dash : {8, 13, 18, 23}) uuid.insert(dash, "-");
  return uuid;
}

}  // namespace escrow::sdk
