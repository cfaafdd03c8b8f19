#include "formats/parquet/write/encodings.h"

#include <arrow/buffer.h>
#include <parquet/encoding.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/varint.h"
#include "columns/batch.h"

namespace calve::formats::parquet_write {
namespace {

constexpr std::size_t group = 8;
/// The most groups in one bit-packed run whose header fits in a byte. Other writers keep to it too.
constexpr std::size_t most_groups = 63;

/// Writes `bits` bytes, and may clobber the 16 after them.
template <typename T>
void pack_group(const T* numbers, int bits, char* out) {
  if (bits <= 16) {
    const auto pack_four = [bits](const T* four) {
      return std::uint64_t{four[0]} | (std::uint64_t{four[1]} << bits) |
             (std::uint64_t{four[2]} << (2 * bits)) | (std::uint64_t{four[3]} << (3 * bits));
    };
    const UInt128 packed = pack_four(numbers) | (UInt128{pack_four(numbers + 4)} << (4 * bits));
    std::memcpy(out, &packed, sizeof packed);
    return;
  }
  std::uint64_t waiting = 0;
  int used = 0;
  for (std::size_t i = 0; i < group; ++i) {
    waiting |= std::uint64_t{numbers[i]} << used;
    used += bits;
    std::memcpy(out, &waiting, sizeof waiting);
    out += used / 8;
    waiting >>= used & ~7;
    used %= 8;
  }
}

/// Pads the last group with zeros.
template <typename T>
void append_bits(std::string& out, std::span<const T> numbers, int bits) {
  constexpr std::size_t slack = 16;
  const std::size_t whole = numbers.size() / group;
  char* at = columns::grow(out, (((numbers.size() + group - 1) / group) * bits) + slack);
  for (std::size_t i = 0; i < whole; ++i, at += bits) pack_group(&numbers[i * group], bits, at);
  if (numbers.size() % group != 0) {
    std::array<T, group> last{};
    std::ranges::copy(numbers.subspan(whole * group), last.begin());
    pack_group(last.data(), bits, at);
  }
  out.resize(out.size() - slack);
}

template <typename T>
void append_packed(std::string& out, std::span<const T> numbers, int bits) {
  while (!numbers.empty()) {
    const std::size_t count = std::min(numbers.size(), most_groups * group);
    append_varint(out, (((count + group - 1) / group) << 1) | 1);
    append_bits(out, numbers.first(count), bits);
    numbers = numbers.subspan(count);
  }
}

template <typename T>
void append_runs_and_groups(std::string& out, std::span<const T> numbers, int bits) {
  // A shorter run would take more bytes than it does packed.
  const std::size_t least_run = bits < 4 ? 3 * group : group;
  std::size_t written = 0;
  for (std::size_t at = 0; at + least_run <= numbers.size();) {
    const T number = numbers[at];
    T difference = 0;
    for (std::size_t i = 1; i < group; ++i) difference |= numbers[at + i] ^ number;
    std::size_t end = at + group;
    while (difference == 0 && end < numbers.size() && numbers[end] == number) ++end;
    if (difference != 0 || end - at < least_run) {
      at += group;
      continue;
    }
    append_packed(out, numbers.subspan(written, at - written), bits);
    append_run(out, number, end - at, bits);
    written = at = end;
  }
  append_packed(out, numbers.subspan(written), bits);
}

template <typename ParquetType>
void append_deltas(std::string& out, const columns::LeafValues& integers) {
  const auto encoder = parquet::MakeTypedEncoder<ParquetType>(parquet::Encoding::DELTA_BINARY_PACKED);
  encoder->Put(reinterpret_cast<const ParquetType::c_type*>(integers.data), static_cast<int>(integers.count));
  out += std::string_view(*encoder->FlushValues());
}

}  // namespace

void append_hybrid(std::string& out, std::span<const std::uint8_t> numbers, int bits) {
  append_runs_and_groups(out, numbers, bits);
}

void append_hybrid(std::string& out, std::span<const std::uint32_t> numbers, int bits) {
  append_runs_and_groups(out, numbers, bits);
}

void append_run(std::string& out, std::uint32_t number, std::int64_t count, int bits) {
  append_varint(out, count << 1);
  out.append(reinterpret_cast<const char*>(&number), (bits + 7) / 8);
}

Encoding append_values(std::string& out, columns::Physical physical, const columns::PlainValues& values,
                       bool delta) {
  const columns::LeafValues view = values.view();
  if (physical == columns::Physical::boolean) {
    append_bits(out, std::span(reinterpret_cast<const std::uint8_t*>(view.data), view.count), 1);
    return Encoding::plain;
  }
  if (delta && view.count > 0 &&
      (physical == columns::Physical::int32 || physical == columns::Physical::int64)) {
    view.width == 4 ? append_deltas<parquet::Int32Type>(out, view)
                    : append_deltas<parquet::Int64Type>(out, view);
    return Encoding::delta;
  }
  if (delta && view.count > 0 && physical == columns::Physical::byte_array) {
    std::vector<std::int32_t> lengths(view.count);
    for (std::int64_t i = 0; i < view.count; ++i) lengths[i] = view.ends[i] - view.begins[i];
    append_deltas<parquet::Int32Type>(out, {view.count, 4, reinterpret_cast<const char*>(lengths.data())});
    for (std::int64_t i = 0; i < view.count; ++i) out += view[i];
    return Encoding::delta_length;
  }
  out += values.bytes();
  return Encoding::plain;
}

}  // namespace calve::formats::parquet_write
