#include "columns/leaves.h"

#include <arrow/array/data.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_ops.h>

#include <cstring>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "columns/bits.h"
#include "model/variant/encoding.h"

namespace calve::columns {
namespace {

std::pair<Physical, int> storage_of(const Type& type) {
  if (is_byte_array(type.id)) return {Physical::byte_array, 0};
  switch (type.id) {
    case TypeId::boolean:
      return {Physical::boolean, 1};
    case TypeId::int32:
    case TypeId::date:
      return {Physical::int32, 4};
    case TypeId::float32:
      return {Physical::float32, 4};
    case TypeId::float64:
      return {Physical::float64, 8};
    case TypeId::decimal:
      if (type.precision <= 9) return {Physical::int32, 4};
      if (type.precision <= 18) return {Physical::int64, 8};
      return {Physical::fixed, decimal_size(type.precision)};
    case TypeId::uuid:
      return {Physical::fixed, 16};
    case TypeId::fixed:
      return {Physical::fixed, type.length};
    default:
      return {Physical::int64, 8};
  }
}

std::int64_t count_present(const arrow::ArrayData& array, std::int64_t first, std::int64_t count) {
  if (!array.MayHaveNulls()) return count;
  return arrow::internal::CountSetBits(array.buffers[0]->data(), array.offset + first, count);
}

const char* buffer_of(const arrow::ArrayData& array, int index) {
  return array.buffers[index] ? array.buffers[index]->data_as<char>() : "";
}

/// Copies the first `width` bytes of the values at these indices.
template <typename Indices>
void copy_picked(const char* from, std::int64_t stride, int width, const Indices& indices, char* out) {
  const auto copy = [&](auto size) {
    char* to = out;
    for (const char* const values = from; const std::int64_t index : indices) {
      std::memcpy(to, values + (index * stride), size);
      to += size;
    }
  };
  if (width == 4) return copy(std::integral_constant<int, 4>());
  if (width == 8) return copy(std::integral_constant<int, 8>());
  copy(width);
}

/// Whether Arrow lays the values out as Parquet does.
bool is_stored_alike(const Leaf& leaf) {
  return leaf.type.id != TypeId::boolean && leaf.type.id != TypeId::decimal && leaf.part == Leaf::Part::whole;
}

LeafValues in_place(const Leaf& leaf, const arrow::ArrayData& array, std::int64_t first, std::int64_t count) {
  if (leaf.width != 0)
    return {count, leaf.width, buffer_of(array, 1) + ((array.offset + first) * leaf.width)};
  const std::int32_t* offsets = array.GetValues<std::int32_t>(1) + first;
  return {count, 0, buffer_of(array, 2), offsets, offsets + 1};
}

}  // namespace

std::vector<Leaf> leaves_of(const Schema& schema) {
  std::vector<Leaf> leaves;
  for_each_field(schema, [&](const FieldPath& path) {
    const Field& field = path.field();
    if (is_nested(field.type) || field.type.id == TypeId::unknown) return;
    Leaf leaf{.field_id = field.id, .name = path.name(), .type = field.type};
    std::tie(leaf.physical, leaf.width) = storage_of(field.type);
    for (std::size_t i = 0; i < path.fields.size(); ++i) {
      const Field& above = *path.fields[i];
      const int repeats = above.type.id == TypeId::list || above.type.id == TypeId::map ? 1 : 0;
      leaf.path.push_back({path.positions[i], above.type.id, above.required});
      leaf.max_definition += repeats + (above.required ? 0 : 1);
      leaf.max_repetition += repeats;
    }
    if (field.type.id == TypeId::variant) {
      leaves.emplace_back(leaf).part = Leaf::Part::metadata;
      leaf.part = Leaf::Part::value;
    }
    leaves.push_back(std::move(leaf));
  });
  return leaves;
}

void PlainValues::append(std::string_view value) {
  if (width_ == 0) {
    append_little_endian(bytes_, static_cast<std::int32_t>(value.size()));
    begins_.push_back(bytes_.size());
    ends_.push_back(bytes_.size() + value.size());
  }
  bytes_ += value;
  ++count_;
}

template <typename IndexAt>
void PlainValues::append_byte_arrays(const LeafValues& values, std::int64_t count, IndexAt index_at) {
  constexpr std::int32_t block = 32;
  const auto [total, width, data, from_begins, from_ends] = values;
  std::int64_t size = 4 * count;
  for (std::int64_t i = 0; i < count; ++i) size += from_ends[index_at(i)] - from_begins[index_at(i)];
  std::int64_t at = bytes_.size();
  if (at + size > INT32_MAX) bad_input("a Parquet page cannot hold more than 2 GiB of values");
  grow(bytes_, size + block);
  begins_.resize(count_ + count);
  ends_.resize(count_ + count);
  char* out = bytes_.data();
  std::int32_t* begins = begins_.data() + count_;
  std::int32_t* ends = ends_.data() + count_;
  const std::int32_t last_block = from_ends[total - 1] - block;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int32_t begin = from_begins[index_at(i)];
    const std::int32_t length = from_ends[index_at(i)] - begin;
    std::memcpy(out + at, &length, 4);
    // Copying too much, where there is room, spares a call.
    if (length <= block && begin <= last_block) {
      std::memcpy(out + at + 4, data + begin, block);
    } else {
      std::memcpy(out + at + 4, data + begin, length);
    }
    begins[i] = at + 4;
    at += 4 + length;
    ends[i] = at;
  }
  bytes_.resize(at);
}

void PlainValues::append(const LeafValues& values) {
  if (values.count == 0) return;
  if (width_ == 0) {
    append_byte_arrays(values, values.count, std::identity());
  } else {
    bytes_.append(values.data, values.count * width_);
  }
  count_ += values.count;
}

void PlainValues::append(const LeafValues& values, std::span<const std::uint32_t> indices) {
  if (indices.empty()) return;
  if (width_ == 0) {
    append_byte_arrays(values, std::ssize(indices), [indices](std::int64_t i) { return indices[i]; });
  } else {
    copy_picked(values.data, width_, width_, indices, grow(bytes_, indices.size() * width_));
  }
  count_ += std::ssize(indices);
}

void PlainValues::truncate(std::int64_t count) {
  count_ = count;
  if (width_ != 0) {
    bytes_.resize(count * width_);
    return;
  }
  bytes_.resize(count == 0 ? 0 : ends_[count - 1]);
  begins_.resize(count);
  ends_.resize(count);
}

// A slot is alive while its definition level is the highest so far, which is `level`.
void Shredder::note_presence(const Leaf& leaf, const Leaf::Step& step, const arrow::ArrayData& array,
                             int level) {
  const std::uint8_t* validity = array.MayHaveNulls() ? array.buffers[0]->data() : nullptr;
  if (step.required && validity == nullptr) return;
  const std::int64_t offset = array.offset;
  const std::int64_t* indices = indices_.data();
  std::uint8_t* definition = definition_.data();
  for (std::size_t i = 0, slots = definition_.size(); i < slots; ++i) {
    if (definition[i] != level) continue;
    const bool present = validity == nullptr || arrow::bit_util::GetBit(validity, offset + indices[i]);
    if (!step.required) {
      definition[i] += present ? 1 : 0;
    } else if (!present) {
      bad_input("column ", quote(leaf.name), " is required, or lies in a field that is, but has a null");
    }
  }
}

void Shredder::expand(const arrow::ArrayData& list, int level, int depth) {
  const auto* offsets = list.GetValues<std::int32_t>(1);
  std::vector<std::int64_t> indices;
  std::vector<std::uint8_t> definition;
  std::vector<std::uint8_t> repetition;
  for (std::size_t i = 0; i < definition_.size(); ++i) {
    const bool alive = definition_[i] == level;
    const std::int32_t begin = alive ? offsets[indices_[i]] : 0;
    const std::int32_t end = alive ? offsets[indices_[i] + 1] : 0;
    indices.push_back(begin);
    definition.push_back(begin == end ? definition_[i] : level + 1);
    repetition.push_back(repetition_[i]);
    for (std::int32_t item = begin + 1; item < end; ++item) {
      indices.push_back(item);
      definition.push_back(level + 1);
      repetition.push_back(depth);
    }
  }
  indices_.swap(indices);
  definition_.swap(definition);
  repetition_.swap(repetition);
}

void Shredder::keep_part(Leaf::Part part, const char* variants) {
  for (std::size_t i = 0; i < begins_.size(); ++i) {
    const variant::Metadata metadata({variants + begins_[i], variants + ends_[i]});
    (part == Leaf::Part::metadata ? ends_ : begins_)[i] =
        begins_[i] + static_cast<std::int32_t>(metadata.bytes().size());
  }
}

LeafValues Shredder::pick(const Leaf& leaf, const arrow::ArrayData& array) {
  const std::int64_t count = std::ssize(indices_);
  if (count == 0) return {.width = leaf.width};
  if (leaf.width == 0) {
    const auto* offsets = array.GetValues<std::int32_t>(1);
    begins_.resize(count);
    ends_.resize(count);
    for (std::int64_t i = 0; i < count; ++i) {
      begins_[i] = offsets[indices_[i]];
      ends_[i] = offsets[indices_[i] + 1];
    }
    if (leaf.part != Leaf::Part::whole) keep_part(leaf.part, buffer_of(array, 2));
    return {count, 0, buffer_of(array, 2), begins_.data(), ends_.data()};
  }
  bytes_.clear();
  char* out = grow(bytes_, count * leaf.width);
  if (leaf.physical == Physical::boolean) {
    const std::uint8_t* bits = array.buffers[1]->data();
    for (const std::int64_t index : indices_)
      *out++ = arrow::bit_util::GetBit(bits, array.offset + index) ? 1 : 0;
    return {count, 1, bytes_.data()};
  }
  const std::int64_t stride = leaf.type.id == TypeId::decimal ? 16 : leaf.width;
  const char* from = buffer_of(array, 1) + (array.offset * stride);
  if (leaf.physical == Physical::fixed && leaf.type.id == TypeId::decimal) {
    for (const std::int64_t index : indices_)
      out = std::reverse_copy(from + (index * stride), from + (index * stride) + leaf.width, out);
  } else {
    copy_picked(from, stride, leaf.width, indices_, out);
  }
  return {count, leaf.width, bytes_.data()};
}

// The column is not nested, and has nulls only if it may.
Shredded Shredder::shred_flat(const Leaf& leaf, const arrow::ArrayData& column, std::int64_t first_row,
                              std::int64_t rows) {
  const std::int64_t present = count_present(column, first_row, rows);
  if (present == rows && is_stored_alike(leaf))
    return {rows, nullptr, nullptr, in_place(leaf, column, first_row, rows)};
  if (present == rows) {
    indices_.resize(rows);
    std::iota(indices_.begin(), indices_.end(), first_row);
    return {rows, nullptr, nullptr, pick(leaf, column)};
  }
  definition_.assign(rows, 0);
  indices_.resize(present);
  std::uint8_t* const definition = definition_.data();
  std::int64_t* index = indices_.data();
  for_each_set_bit(column.buffers[0]->data(), column.offset + first_row, rows, [&](std::int64_t row) {
    definition[row] = 1;
    *index++ = first_row + row;
  });
  return {rows, definition, nullptr, pick(leaf, column)};
}

Shredded Shredder::shred(const Leaf& leaf, const arrow::ArrayData& column, std::int64_t first_row,
                         std::int64_t rows) {
  if (leaf.path.size() == 1 && (leaf.max_definition == 1 || count_present(column, first_row, rows) == rows))
    return shred_flat(leaf, column, first_row, rows);
  indices_.resize(rows);
  std::iota(indices_.begin(), indices_.end(), first_row);
  definition_.assign(rows, 0);
  if (leaf.max_repetition > 0) repetition_.assign(rows, 0);

  const arrow::ArrayData* array = &column;
  int level = 0;
  int depth = 0;
  for (std::size_t i = 0;; ++i) {
    const Leaf::Step& step = leaf.path[i];
    note_presence(leaf, step, *array, level);
    level += step.required ? 0 : 1;
    if (i + 1 == leaf.path.size()) break;
    if (step.type != TypeId::structure) {
      expand(*array, level++, ++depth);
      array = array->child_data[0].get();
    }
    // A map's items are structs of a key and a value.
    if (step.type != TypeId::list) {
      for (std::int64_t& index : indices_) index += array->offset;
      array = array->child_data[leaf.path[i + 1].position].get();
    }
  }

  const std::int64_t slots = std::ssize(definition_);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < slots; ++i) {
    indices_[count] = indices_[i];
    count += definition_[i] == level ? 1 : 0;
  }
  indices_.resize(count);
  return {slots, definition_.data(), leaf.max_repetition > 0 ? repetition_.data() : nullptr,
          pick(leaf, *array)};
}

}  // namespace calve::columns
