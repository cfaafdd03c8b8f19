#include "base/compression.h"

#define ZLIB_CONST
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "calve/units.h"

namespace calve {
namespace {

int window_bits(Compression codec) { return codec == Compression::gzip ? MAX_WBITS + 16 : -MAX_WBITS; }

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
  z_stream stream{};
  if (deflateInit2(&stream, level, Z_DEFLATED, window_bits(codec), 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    bad_input("the compression level for gzip must be from 0 to 9, not ", level);
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> guard(&stream, deflateEnd);
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  if (out.size() > UINT32_MAX || deflate(&stream, Z_FINISH) != Z_STREAM_END) fail("gzip compression failed");
  out.resize(stream.total_out);
  return out;
}

std::string inflate_all(Compression codec, std::string_view bytes, std::size_t max_bytes) {
  z_stream stream{};
  if (bytes.size() > UINT32_MAX || inflateInit2(&stream, window_bits(codec)) != Z_OK)
    fail("cannot start zlib");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> guard(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::string out;
  std::size_t used = 0;
  while (true) {
    grow(out, used, max_bytes);
    stream.next_out = reinterpret_cast<Bytef*>(&out[used]);
    stream.avail_out = static_cast<uInt>(out.size() - used);
    const int status = inflate(&stream, Z_NO_FLUSH);
    used = out.size() - stream.avail_out;
    if (status == Z_OK) continue;
    if (status != Z_STREAM_END) bad_input("compressed data is damaged or cut short");
    if (codec != Compression::gzip || stream.avail_in == 0) break;
    inflateReset(&stream);  // Another gzip member follows.
  }
  if (used > max_bytes) too_large(max_bytes);
  out.resize(used);
  return out;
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
    out = deflate_all(codec, bytes, level.value_or(Z_DEFAULT_COMPRESSION));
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

std::uint32_t crc32_of(std::string_view bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace calve
