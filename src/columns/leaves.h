// A schema's primitive columns, and their values as Parquet stores them: dense, with Dremel's levels.
#pragma once

#include <arrow/type_fwd.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"

namespace calve::columns {

/// Parquet's physical types, with its numbers.
enum class Physical : std::uint8_t {
  boolean = 0,
  int32 = 1,
  int64 = 2,
  float32 = 4,
  float64 = 5,
  byte_array = 6,
  fixed = 7,
};

struct Leaf {
  struct Step {
    int position = 0;  ///< In its parent.
    TypeId type = TypeId::unknown;
    bool required = false;
  };
  /// A variant is two leaves, its metadata and then its value, which differ only in this.
  enum class Part : std::uint8_t { whole, metadata, value };
  int field_id = 0;
  std::string name;  ///< As properties name it.
  Type type;
  std::vector<Step> path;  ///< From the top-level column down to the leaf.
  Physical physical = Physical::int32;
  int width = 0;  ///< Bytes a value; 1 for a boolean, and 0 for a byte array.
  int max_definition = 0;
  int max_repetition = 0;
  Part part = Part::whole;
};

/// Depth first, without those of type `unknown`.
[[nodiscard]] std::vector<Leaf> leaves_of(const Schema& schema);

/// A view of values, none null. Those of fixed width lie side by side; byte arrays ascend in memory.
struct LeafValues {
  std::int64_t count = 0;
  int width = 0;
  const char* data = nullptr;
  const std::int32_t* begins = nullptr;
  const std::int32_t* ends = nullptr;

  [[nodiscard]] std::string_view operator[](std::int64_t index) const {
    if (width != 0) return {data + (index * width), static_cast<std::size_t>(width)};
    return {data + begins[index], static_cast<std::size_t>(ends[index] - begins[index])};
  }
};

/// Values in Parquet's PLAIN layout, where a byte array follows its length. A boolean takes a byte.
class PlainValues {
 public:
  explicit PlainValues(int width) : width_(width) {}

  void append(std::string_view value);
  void append(const LeafValues& values);
  /// Appends `values[index]` for each of the indices.
  void append(const LeafValues& values, std::span<const std::uint32_t> indices);
  void truncate(std::int64_t count);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] LeafValues view() const {
    return {count_, width_, bytes_.data(), begins_.data(), ends_.data()};
  }
  [[nodiscard]] std::int64_t memory_bytes() const { return bytes_.capacity() + (8 * begins_.capacity()); }

 private:
  template <typename IndexAt>
  void append_byte_arrays(const LeafValues& values, std::int64_t count, IndexAt index_at);

  int width_;
  std::int64_t count_ = 0;
  std::string bytes_;
  std::vector<std::int32_t> begins_;
  std::vector<std::int32_t> ends_;
};

struct Shredded {
  std::int64_t slots = 0;                    ///< Values, nulls and empty collections.
  const std::uint8_t* definition = nullptr;  ///< Null if every slot has a value.
  const std::uint8_t* repetition = nullptr;  ///< Null outside collections.
  LeafValues values;
};

class Shredder {
 public:
  /// Some rows of the leaf's top-level column. The result lasts until the next call. Throws `bad_input`
  /// on a null in a required field.
  [[nodiscard]] Shredded shred(const Leaf& leaf, const arrow::ArrayData& column, std::int64_t first_row,
                               std::int64_t rows);

 private:
  Shredded shred_flat(const Leaf& leaf, const arrow::ArrayData& column, std::int64_t first_row,
                      std::int64_t rows);
  void note_presence(const Leaf& leaf, const Leaf::Step& step, const arrow::ArrayData& array, int level);
  void expand(const arrow::ArrayData& list, int level, int depth);
  LeafValues pick(const Leaf& leaf, const arrow::ArrayData& array);
  void keep_part(Leaf::Part part, const char* variants);

  std::vector<std::int64_t> indices_;  ///< For each slot, its place in the array at hand.
  std::vector<std::uint8_t> definition_;
  std::vector<std::uint8_t> repetition_;
  std::string bytes_;
  std::vector<std::int32_t> begins_;
  std::vector<std::int32_t> ends_;
};

/// Makes room for `size` more bytes, which are not cleared.
inline char* grow(std::string& bytes, std::size_t size) {
  const std::size_t used = bytes.size();
  bytes.resize_and_overwrite(used + size, [&](char*, std::size_t) { return used + size; });
  return bytes.data() + used;
}

}  // namespace calve::columns
