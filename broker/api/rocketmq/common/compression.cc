#include "broker/api/rocketmq/common/compression.h"

#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <memory>
#include <optional>
#include <span>

#include "common/units.h"

namespace escrow::api::rocketmq {
namespace {

// Each gives the size of what it has written, which is all of `out` if there is more. Nothing if
// the input is damaged.

std::optional<std::size_t> ExpandZlib(absl::string_view packed, std::span<char> out) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) return std::nullopt;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  int result = inflate(&stream, Z_FINISH);
  // A gzip file may have several members.
  while (result == Z_STREAM_END && stream.avail_in > 0 && inflateReset(&stream) == Z_OK) {
    result = inflate(&stream, Z_FINISH);
  }
  inflateEnd(&stream);
  if (result != Z_STREAM_END && stream.avail_out > 0) return std::nullopt;
  return out.size() - stream.avail_out;
}

std::optional<std::size_t> ExpandLz4(absl::string_view packed, std::span<char> out) {
  LZ4F_dctx* context = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION))) return std::nullopt;
  std::size_t size = 0;
  std::size_t wanted = 1;
  while (!packed.empty() && size < out.size() && !LZ4F_isError(wanted)) {
    std::size_t written = out.size() - size;
    std::size_t read = packed.size();
    wanted = LZ4F_decompress(context, &out[size], &written, packed.data(), &read, nullptr);
    size += written;
    packed.remove_prefix(read);
  }
  LZ4F_freeDecompressionContext(context);
  if (LZ4F_isError(wanted) || (wanted != 0 && size < out.size())) return std::nullopt;
  return size;
}

std::optional<std::size_t> ExpandZstandard(absl::string_view packed, std::span<char> out) {
  const std::size_t size = ZSTD_decompress(out.data(), out.size(), packed.data(), packed.size());
  if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) return out.size();
  return ZSTD_isError(size) ? std::nullopt : std::optional(size);
}

}  // namespace

core::Refusal Expand(Compression compression, absl::string_view packed, std::size_t limit,
                     std::string& expanded) {
  // Left uninitialized, so that only the pages in use are touched.
  const auto buffer = std::make_unique_for_overwrite<char[]>(limit + 1);  // NOLINT(*-c-arrays)
  auto* expand = ExpandZlib;
  if (compression == Compression::kLz4Frame) expand = ExpandLz4;
  if (compression == Compression::kZstandard) expand = ExpandZstandard;
  const std::optional<std::size_t> size = expand(packed, {buffer.get(), limit + 1});
  if (!size) {
    return core::Refuse(v1::Error::INVALID_ARGUMENT,
                        "the body is marked as compressed, and is damaged or of another format");
  }
  if (*size > limit) {
    return core::Refuse(v1::Error::TOO_LARGE, "once expanded, the body is over the limit of ",
                        FormatByteSize(limit), "; store it elsewhere and send a reference");
  }
  expanded.assign(buffer.get(), *size);
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq
