#include "formats/parquet/write/compression.h"

#include <arrow/util/compression.h>

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/assert.h"
#include "base/compression.h"
#include "base/error.h"
#include "columns/batch.h"

namespace calve::formats::parquet_write {
namespace {

constexpr std::size_t sample_bytes = 16 << 10;
constexpr std::size_t min_strided_page_bytes = 4 * sample_bytes;
constexpr std::size_t max_stride_bytes = 128;
constexpr std::size_t sampled_values = 32;
constexpr double sample_tolerance = 1.03;
constexpr double page_tolerance = 1.05;
constexpr std::size_t min_match_bytes = 3;
constexpr std::size_t max_match_bytes = sizeof(UInt128) - 1;
/// With this size, the length of a block's literals always fits in 16 bits.
constexpr std::size_t zstd_block_bytes = 65'000;

arrow::Compression::type to_arrow_codec(Codec codec) {
  switch (codec) {
    case Codec::snappy:
      return arrow::Compression::SNAPPY;
    case Codec::gzip:
      return arrow::Compression::GZIP;
    case Codec::brotli:
      return arrow::Compression::BROTLI;
    case Codec::lz4:
      return arrow::Compression::LZ4_HADOOP;
    default:
      return arrow::Compression::LZ4;
  }
}

/// Returns this thread's buffer for compressed bytes, emptied.
std::string& output_buffer() {
  thread_local std::string out;
  out.clear();
  if (out.capacity() > (8U << 20)) out.shrink_to_fit();
  return out;
}

/// Setting up a context would take longer than compressing a small page, so each thread keeps one.
ZSTD_CCtx* zstd_context() {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (!context) fail("out of memory while compressing a page");
  return context.get();
}

std::size_t check_zstd(std::size_t result) {
  if (ZSTD_isError(result) != 0) fail("cannot compress a page: ", ZSTD_getErrorName(result));
  return result;
}

std::string_view compress_by_search(std::string_view bytes, int level) {
  const std::size_t room = ZSTD_compressBound(bytes.size());
  char* out = columns::grow(output_buffer(), room);
  return {out, check_zstd(ZSTD_compressCCtx(zstd_context(), out, room, bytes.data(), bytes.size(), level))};
}

/// Bytes that repeat those of the value before. They start at `phase`, and again after each stride.
struct SharedBytes {
  std::size_t phase = 0;
  std::size_t size = 0;
};

/// Finds the longest such run among the last values. It may go on from one value into the next.
SharedBytes find_shared_bytes(std::string_view bytes, std::size_t stride) {
  const std::size_t first = bytes.size() - ((sampled_values + 2) * stride);
  SharedBytes longest;
  for (std::size_t at = first, run = 0; at < first + (2 * stride); ++at) {
    bool is_shared = true;
    for (std::size_t i = 1; is_shared && i <= sampled_values; ++i)
      is_shared = bytes[at + (i * stride)] == bytes[at];
    run = is_shared ? run + 1 : 0;
    if (run > longest.size) longest = {(at + 1 - run) % stride, run};
  }
  longest.size = std::min({longest.size, stride, max_match_bytes});
  return longest;
}

/// Lists a match wherever the shared bytes do repeat. Each block ends with its remaining literals.
void list_matches(std::string_view bytes, std::size_t stride, std::vector<ZSTD_Sequence>& sequences) {
  const auto [phase, size] = find_shared_bytes(bytes, stride);
  const UInt128 mask = (UInt128{1} << (8 * size)) - 1;
  const std::size_t blocks = (bytes.size() + zstd_block_bytes - 1) / zstd_block_bytes;
  const std::size_t block_bytes = (bytes.size() + blocks - 1) / blocks;
  sequences.resize(blocks + (size < min_match_bytes ? 0 : bytes.size() / stride));
  ZSTD_Sequence* out = sequences.data();
  std::size_t at = size < min_match_bytes ? bytes.size() : phase + stride;
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t end = std::min(done + block_bytes, bytes.size());
    for (; at < end; at += stride) {
      if (at + sizeof mask > end) continue;
      const auto here = load_little_endian<UInt128>(&bytes[at]);
      if (((here ^ load_little_endian<UInt128>(&bytes[at - stride])) & mask) != 0) continue;
      *out++ = {.offset = static_cast<unsigned>(stride),
                .litLength = static_cast<unsigned>(at - done),
                .matchLength = static_cast<unsigned>(size)};
      done = at + size;
    }
    *out++ = {.litLength = static_cast<unsigned>(end - done)};
    done = end;
  }
  sequences.resize(out - sequences.data());
}

/// The result is an ordinary zstd frame.
std::string_view compress_by_stride(std::string_view bytes, std::size_t stride) {
  std::vector<ZSTD_Sequence> sequences;
  list_matches(bytes, stride, sequences);
  ZSTD_CCtx* context = zstd_context();
  check_zstd(ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters));
  check_zstd(ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1));
  check_zstd(ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, min_match_bytes));
  check_zstd(ZSTD_CCtx_setParameter(context, ZSTD_c_blockDelimiters, ZSTD_sf_explicitBlockDelimiters));
  check_zstd(ZSTD_CCtx_setParameter(context, ZSTD_c_repcodeResolution, ZSTD_ps_enable));
  const std::size_t room = ZSTD_compressBound(bytes.size());
  char* out = columns::grow(output_buffer(), room);
  const std::string_view frame(
      out, check_zstd(ZSTD_compressSequences(context, out, room, sequences.data(), sequences.size(),
                                             bytes.data(), bytes.size())));
  CALVE_ASSERT_SLOW(decompress(Compression::zstd, frame, bytes.size()) == bytes,
                    "a compressed page does not give its bytes back");
  return frame;
}

double ratio_of(std::size_t compressed_bytes, std::string_view plain) {
  return static_cast<double>(compressed_bytes) / static_cast<double>(plain.size());
}

}  // namespace

Stride choose_stride(const Settings& settings, std::string_view page, std::size_t value_bytes,
                     std::size_t compressed_bytes) {
  if (settings.codec != Codec::zstd || settings.level.value_or(1) != 1 || value_bytes == 0 ||
      value_bytes > max_stride_bytes || page.size() < min_strided_page_bytes) {
    return {};
  }
  const Stride stride{value_bytes, ratio_of(compressed_bytes, page)};
  const std::string_view sample = page.substr(page.size() - sample_bytes);
  const double ratio = ratio_of(compress_by_stride(sample, value_bytes).size(), sample);
  return ratio <= sample_tolerance * stride.searched_ratio ? stride : Stride{};
}

std::string_view compress_page(const Settings& settings, std::string_view bytes, Stride stride) {
  if (settings.codec == Codec::none) return bytes;
  if (stride.bytes > 0 && bytes.size() >= sample_bytes) {
    const std::string_view frame = compress_by_stride(bytes, stride.bytes);
    if (ratio_of(frame.size(), bytes) <= page_tolerance * stride.searched_ratio) return frame;
  }
  if (settings.codec == Codec::zstd) return compress_by_search(bytes, settings.level.value_or(1));
  // Arrow's default for gzip is the slowest level; Java's is zlib's own.
  const int usual_level = settings.codec == Codec::gzip ? 6 : arrow::util::kUseDefaultCompressionLevel;
  const auto codec = columns::unwrap(
      arrow::util::Codec::Create(to_arrow_codec(settings.codec), settings.level.value_or(usual_level)));
  const auto* input = reinterpret_cast<const std::uint8_t*>(bytes.data());
  const std::int64_t room = codec->MaxCompressedLen(std::ssize(bytes), input);
  char* out = columns::grow(output_buffer(), room);
  return {out, static_cast<std::size_t>(columns::unwrap(
                   codec->Compress(std::ssize(bytes), input, room, reinterpret_cast<std::uint8_t*>(out))))};
}

}  // namespace calve::formats::parquet_write
