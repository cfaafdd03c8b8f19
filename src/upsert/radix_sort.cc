#include "upsert/radix_sort.h"

#include <array>
#include <numeric>

namespace calve::upsert {

void radix_sort(std::vector<Ranked>& items) {
  std::uint64_t varying = 0;
  for (const Ranked& item : items) varying |= item.rank ^ items[0].rank;
  std::vector<Ranked> other(items.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if (((varying >> shift) & 255) == 0) continue;
    std::array<std::uint32_t, 257> starts{};
    for (const Ranked& item : items) ++starts[((item.rank >> shift) & 255) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const Ranked& item : items) other[starts[(item.rank >> shift) & 255]++] = item;
    items.swap(other);
  }
}

}  // namespace calve::upsert
