// Sorting by integers without comparisons, whose outcomes the processor cannot predict.
#pragma once

#include <cstdint>
#include <vector>

namespace calve::upsert {

struct Ranked {
  std::uint64_t rank;
  std::int32_t item;
};

/// Stable. It sorts by those bytes in which the ranks differ, which are few.
void radix_sort(std::vector<Ranked>& items);

}  // namespace calve::upsert
