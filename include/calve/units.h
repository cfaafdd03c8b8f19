// Sizes, durations, times and text as people write and read them. The parsers throw `bad_input`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "calve/common.h"

namespace calve {

/// `4096`, `512MiB`, `1.5GB`.
[[nodiscard]] CALVE_API std::int64_t parse_bytes(std::string_view text);
/// `250ms`, `30s`, `5m`, `2h`, `7d`, `1w`.
[[nodiscard]] CALVE_API std::int64_t parse_duration_ms(std::string_view text);
/// An ISO 8601 date or time (UTC unless it says otherwise), `now`, or a duration meaning that long
/// ago. Returns milliseconds since the epoch.
[[nodiscard]] CALVE_API std::int64_t parse_time_ms(std::string_view text);

[[nodiscard]] CALVE_API std::string format_bytes(std::int64_t bytes);
[[nodiscard]] CALVE_API std::string format_duration_ms(std::int64_t duration_ms);
[[nodiscard]] CALVE_API std::string format_time_ms(std::int64_t time_ms);

/// Escapes control characters and invalid UTF-8, so that the text cannot drive a terminal.
[[nodiscard]] CALVE_API std::string for_terminal(std::string_view text);

}  // namespace calve
