// Walking over a bitmap.
#pragma once

#include <arrow/util/bitmap_reader.h>

#include <bit>
#include <cstdint>

namespace calve::columns {

/// Calls `visit` with the number of each bit that is set among `count`, counted from `first`.
template <typename Visit>
void for_each_set_bit(const std::uint8_t* bits, std::int64_t first, std::int64_t count, Visit visit) {
  arrow::internal::BitmapUInt64Reader words(bits, first, count);
  for (std::int64_t start = 0; start < count; start += 64) {
    for (std::uint64_t word = words.NextWord(); word != 0; word &= word - 1)
      visit(start + std::countr_zero(word));
  }
}

}  // namespace calve::columns
