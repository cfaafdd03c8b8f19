// Units of bytes.
#pragma once

#include <cstdint>

namespace calve {

inline constexpr std::int64_t mebibyte = 1 << 20;

}  // namespace calve
