// The clock and randomness. Everything that is not repeatable comes through here.
#pragma once

#include <cstdint>
#include <string>

namespace calve {

[[nodiscard]] std::int64_t now_ms();     ///< Since the epoch; it can jump.
[[nodiscard]] std::int64_t steady_ms();  ///< For measuring durations.
void sleep_ms(std::int64_t duration_ms);

[[nodiscard]] std::uint64_t random_bits();
[[nodiscard]] std::string random_uuid();  ///< Version 4, as text.

}  // namespace calve
