#include "base/compression.h"

#include <libdeflate.h>
#include <snappy.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "calve/units.h"

namespace calve {
namespace {

constexpr int default_deflate_level = 6;

[[noreturn]] void too_large(std::size_t max_bytes) {
  bad_input("compressed data expands to more than the limit of ",
            format_bytes(static_cast<std::int64_t>(max_bytes)));
}

/// Makes room after the `used` bytes, for up to one byte more than the limit.
void grow(std::string& out, std::size_t used, std::size_t max_bytes) {
  if (used > max_bytes) too_large(max_bytes);
  constexpr std::size_t most_at_once = 1U << 30;
  if (used == out.size()) out.resize(used + 1 + std::min({used + 16'384, max_bytes - used, most_at_once}));
}

std::string deflate_all(Compression codec, std::string_view bytes, int level) {
  if (level < -1 || level > 9) bad_input("the compression level for gzip must be from 0 to 9, not ", level);
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(level < 0 ? default_deflate_level : level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  const auto pack = codec == Compression::gzip ? libdeflate_gzip_compress : libdeflate_deflate_compress;
  std::string out(libdeflate_gzip_compress_bound(compressor.get(), bytes.size()), '\0');
  out.resize(pack(compressor.get(), bytes.data(), bytes.size(), out.data(), out.size()));
  if (out.empty()) fail("gzip compression failed");
  return out;
}

/// The size is not known beforehand, so a member that does not fit is tried again with more room.
std::string inflate_all(Compression codec, std::string_view bytes, std::size_t max_bytes) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  const auto unpack =
      codec == Compression::gzip ? libdeflate_gzip_decompress_ex : libdeflate_deflate_decompress_ex;
  std::string out;
  for (std::size_t size = std::min(max_bytes, (bytes.size() * 12) + 16'384);;) {
    const std::size_t used = out.size();
    std::size_t read = 0;
    libdeflate_result result{};
    out.resize_and_overwrite(size, [&](char* start, std::size_t) {
      std::size_t written = 0;
      result =
          unpack(decompressor.get(), bytes.data(), bytes.size(), start + used, size - used, &read, &written);
      return result == LIBDEFLATE_SUCCESS ? used + written : used;
    });
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
      if (size == max_bytes) too_large(max_bytes);
      size = size > max_bytes / 4 ? max_bytes : size * 4;
      continue;
    }
    if (result != LIBDEFLATE_SUCCESS) bad_input("compressed data is damaged or cut short");
    bytes.remove_prefix(read);
    if (codec != Compression::gzip || bytes.empty()) return out;
  }
}

std::string unzstd(std::string_view bytes, std::size_t max_bytes) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  std::string out;
  std::size_t used = 0;
  for (std::size_t pending = 1; pending != 0 || in.pos < in.size;) {
    grow(out, used, max_bytes);
    ZSTD_outBuffer room{out.data(), out.size(), used};
    pending = ZSTD_decompressStream(context.get(), &room, &in);
    used = room.pos;
    const bool starved = pending != 0 && in.pos == in.size && used < out.size();
    if (ZSTD_isError(pending) != 0 || starved) bad_input("zstd data is damaged or cut short");
  }
  if (used > max_bytes) too_large(max_bytes);
  out.resize(used);
  return out;
}

}  // namespace

std::string compress(Compression codec, std::string_view bytes, std::optional<int> level) {
  std::string out;
  if (codec == Compression::snappy) {
    snappy::Compress(bytes.data(), bytes.size(), &out);
  } else if (codec == Compression::zstd) {
    out.resize(ZSTD_compressBound(bytes.size()));
    const std::size_t size =
        ZSTD_compress(out.data(), out.size(), bytes.data(), bytes.size(), level.value_or(1));
    if (ZSTD_isError(size) != 0) fail("zstd compression failed: ", ZSTD_getErrorName(size));
    out.resize(size);
  } else {
    out = deflate_all(codec, bytes, level.value_or(default_deflate_level));
  }
  return out;
}

std::string decompress(Compression codec, std::string_view bytes, std::size_t max_bytes) {
  if (codec == Compression::zstd) return unzstd(bytes, max_bytes);
  if (codec != Compression::snappy) return inflate_all(codec, bytes, max_bytes);
  std::size_t size = 0;
  std::string out;
  if (snappy::GetUncompressedLength(bytes.data(), bytes.size(), &size) && size > max_bytes)
    too_large(max_bytes);
  if (!snappy::Uncompress(bytes.data(), bytes.size(), &out)) bad_input("snappy data is damaged or cut short");
  return out;
}

std::uint32_t crc32_of(std::string_view bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

}  // namespace calve
