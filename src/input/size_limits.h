// Beyond these, text input is refused. docs/reference/input.md lists them.
#pragma once

#include <cstddef>

namespace calve::input {

inline constexpr std::size_t max_record_bytes = std::size_t{128} << 20;
inline constexpr int max_nesting = 64;
inline constexpr std::size_t max_columns = 20'000;  ///< Of a header, or of an inferred schema at all depths.

}  // namespace calve::input
