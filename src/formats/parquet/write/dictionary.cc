#include "formats/parquet/write/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <span>

namespace calve::formats::parquet_write {
namespace {

constexpr std::size_t longest_inline = 15;
constexpr std::uint64_t hashed = UINT64_MAX;    ///< The high half of a longer value's key.
constexpr std::uint64_t no_value = hashed - 1;  ///< No value's key has this high half.
constexpr std::int64_t block_values = 256;

constexpr auto low_bytes = [] {
  std::array<UInt128, longest_inline + 1> masks{};
  for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = (UInt128{1} << (8 * i)) - 1;
  return masks;
}();

/// Detects a constant column, such as a partition column or the path in a delete file. It may return false
/// for equal values that are not adjacent in memory.
bool is_one_value(const columns::LeafValues& values) {
  const std::string_view first = values[0];
  if (first != values[values.count - 1]) return false;
  for (std::int64_t i = 1; values.width == 0 && i < values.count; ++i) {
    if (values.begins[i] != values.ends[i - 1] || values[i].size() != first.size()) return false;
  }
  const std::size_t size = first.size() * (values.count - 1);
  return std::string_view(first.data(), size) == std::string_view(first.data() + first.size(), size);
}

}  // namespace

std::size_t Dictionary::first_slot(Key key, int bits) {
  const UInt128 product = UInt128{key.low ^ 0x2d358dccaa6c78a5U} * (key.high ^ 0x8bb84b93962eacc9U);
  const auto mixed = static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  return (mixed * 0x9e3779b97f4a7c15U) >> (64 - bits);
}

void Dictionary::resize(int bits) {
  bits_ = bits;
  slots_.assign(std::size_t{1} << bits, 0);
  for (std::size_t entry = 1; entry < keys_.size(); ++entry) {
    std::size_t slot = first_slot(keys_[entry], bits);
    while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = entry;
  }
}

std::uint32_t Dictionary::find_or_add(Key key, std::string_view value) {
  std::size_t slot = first_slot(key, bits_);
  for (; slots_[slot] != 0; slot = (slot + 1) & (slots_.size() - 1)) {
    const std::uint32_t entry = slots_[slot];
    if (keys_[entry] == key && (key.high != hashed || entries_.view()[entry - 1] == value)) return entry - 1;
  }
  slots_[slot] = keys_.size();
  keys_.push_back(key);
  entries_.append(value);
  if (entries_.count() * (bits_ < 14 ? 8 : 4) > std::ssize(slots_)) resize(bits_ + (bits_ < 16 ? 2 : 1));
  return entries_.count() - 1;
}

// Most values are in their first slot. Looking there takes no branch, so the processor overlaps the cache
// misses of many values. The others are then taken in order.
template <typename KeyAt>
void Dictionary::encode_by(const columns::LeafValues& values, std::uint32_t* indices, KeyAt key_at) {
  std::array<std::int32_t, block_values> missed;
  for (std::int64_t first = 0; first < values.count; first += block_values) {
    const std::uint32_t* const slots = slots_.data();
    const Key* const keys = keys_.data();
    const int bits = bits_;
    std::size_t misses = 0;
    for (std::int64_t i = first, end = std::min(first + block_values, values.count); i < end; ++i) {
      const Key key = key_at(i);
      const std::uint32_t entry = slots[first_slot(key, bits)];
      bool differs = ((keys[entry].low ^ key.low) | (keys[entry].high ^ key.high)) != 0;
      if (key.high == hashed && !differs) differs = entries_.view()[entry - 1] != values[i];
      indices[i] = entry - 1;
      missed[misses] = static_cast<std::int32_t>(i - first);
      misses += differs ? 1 : 0;
    }
    for (const std::int32_t i : std::span(missed).first(misses))
      indices[first + i] = find_or_add(key_at(first + i), values[first + i]);
  }
}

template <typename Integer>
void Dictionary::encode_numbers(const columns::LeafValues& values, std::uint32_t* indices) {
  encode_by(values, indices, [data = values.data](std::int64_t i) {
    return Key{load_little_endian<Integer>(data + (i * sizeof(Integer))), 0};
  });
}

void Dictionary::encode_bytes(const columns::LeafValues& values, std::uint32_t* indices) {
  const std::string_view last = values[values.count - 1];
  const char* const limit = last.data() + last.size();
  encode_by(values, indices, [values, limit] [[gnu::always_inline]] (std::int64_t i) {
    const std::string_view value = values[i];
    if (value.size() > longest_inline) return Key{XXH3_64bits(value.data(), value.size()), hashed};
    // Loading past the value and masking spares a branch on its length.
    UInt128 bytes = 0;
    if (limit - value.data() >= 16) {
      bytes = load_little_endian<UInt128>(value.data()) & low_bytes[value.size()];
    } else {
      UInt128 copied = 0;
      std::copy_n(value.data(), value.size(), reinterpret_cast<char*>(&copied));
      bytes = copied;
    }
    return Key{static_cast<std::uint64_t>(bytes),
               static_cast<std::uint64_t>(bytes >> 64) | (value.size() << 56)};
  });
}

void Dictionary::encode(const columns::LeafValues& values, std::uint32_t* indices) {
  if (values.count == 0) return;
  if (slots_.empty()) {
    keys_.push_back({.high = no_value});
    resize(8);
  }
  columns::LeafValues distinct = values;
  if (is_one_value(values)) distinct.count = 1;
  if (values.width == 4) {
    encode_numbers<std::uint32_t>(distinct, indices);
  } else if (values.width == 8) {
    encode_numbers<std::uint64_t>(distinct, indices);
  } else {
    encode_bytes(distinct, indices);
  }
  std::fill(indices + distinct.count, indices + values.count, indices[0]);
}

void Dictionary::freeze(std::int64_t count) {
  entries_.truncate(count);
  columns::PlainValues tight = entries_;
  std::swap(entries_, tight);
  keys_ = std::vector<Key>();
  slots_ = std::vector<std::uint32_t>();
}

std::int64_t Dictionary::memory_bytes() const {
  return entries_.memory_bytes() + (keys_.capacity() * sizeof(Key)) +
         (slots_.capacity() * sizeof(std::uint32_t));
}

}  // namespace calve::formats::parquet_write
