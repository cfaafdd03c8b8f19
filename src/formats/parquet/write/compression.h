// Compressing Parquet pages.
#pragma once

#include <cstddef>
#include <string_view>

#include "formats/parquet/write/settings.h"

namespace calve::formats::parquet_write {

/// Half of zstd's time goes into searching for matches. In a page of random values of one size, such as ids
/// or measurements, it finds only the bytes that all values share, and those can be named without a search.
struct Stride {
  std::size_t bytes = 0;      ///< The size of each value, or 0 if zstd is to search.
  double searched_ratio = 0;  ///< The compressed size over the plain size of an earlier, searched page.
};

/// Returns the stride for the pages that follow this searched one: none, unless it does about as well on a
/// sample.
[[nodiscard]] Stride choose_stride(const Settings& settings, std::string_view page, std::size_t value_bytes,
                                   std::size_t compressed_bytes);

/// A page that the stride compresses worse than expected is searched after all. The result is valid until
/// this thread's next call of either function, and no longer than `bytes` is.
[[nodiscard]] std::string_view compress_page(const Settings& settings, std::string_view bytes,
                                             Stride stride = {});

}  // namespace calve::formats::parquet_write
