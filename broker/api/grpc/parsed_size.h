// How much memory a request will take once parsed. Two bytes on the wire can become two hundred.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <cstddef>
#include <optional>

#include "common/units.h"

namespace escrow::api {

// A request that keeps to the stated limits stays under this.
inline constexpr std::size_t kMaxParsedBytes = 64 * kMiB;
// What ParsedSize() gives at most for each byte on the wire.
inline constexpr std::size_t kMaxParsedPerByte = 129;

// An estimate from above, made without allocating. It stops counting once it is over
// kMaxParsedBytes. Gives nothing if the `size` bytes are not a Protobuf message.
std::optional<std::size_t> ParsedSize(google::protobuf::io::ZeroCopyInputStream& bytes,
                                      std::size_t size, const google::protobuf::Descriptor& type);

}  // namespace escrow::api
