// The distinct values of a column chunk, numbered in order of appearance.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "columns/leaves.h"

namespace calve::formats::parquet_write {

class Dictionary {
 public:
  explicit Dictionary(int width) : entries_(width) {}

  /// Adds new values, and writes each value's dictionary index to `indices`.
  void encode(const columns::LeafValues& values, std::uint32_t* indices);
  /// Keeps the first `count` entries and frees the rest. No value may be encoded afterwards.
  void freeze(std::int64_t count);

  [[nodiscard]] const columns::PlainValues& entries() const { return entries_; }
  [[nodiscard]] std::int64_t memory_bytes() const;

 private:
  /// A value of up to 15 bytes with its length, or else a longer one's hash.
  struct Key {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    bool operator==(const Key&) const = default;
  };

  template <typename KeyAt>
  void encode_by(const columns::LeafValues& values, std::uint32_t* indices, KeyAt key_at);
  template <typename Integer>
  void encode_numbers(const columns::LeafValues& values, std::uint32_t* indices);
  void encode_bytes(const columns::LeafValues& values, std::uint32_t* indices);
  std::uint32_t find_or_add(Key key, std::string_view value);
  void resize(int bits);
  [[nodiscard]] static std::size_t first_slot(Key key, int bits);

  columns::PlainValues entries_;
  std::vector<Key> keys_;             ///< First a key that equals no value's, and then those of the entries.
  std::vector<std::uint32_t> slots_;  ///< Open addressing: an index into `keys_`, which is 0 if it is empty.
  int bits_ = 0;
};

}  // namespace calve::formats::parquet_write
