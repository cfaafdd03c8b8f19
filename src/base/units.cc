#include "calve/units.h"

#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "base/calendar.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace calve {
namespace {

struct Unit {
  std::string_view names;
  std::int64_t size;
};

constexpr auto byte_units = std::to_array<Unit>({{" b", 1},
                                                 {"kib k", 1LL << 10},
                                                 {"mib m", 1LL << 20},
                                                 {"gib g", 1LL << 30},
                                                 {"tib t", 1LL << 40},
                                                 {"kb", 1'000},
                                                 {"mb", 1'000'000},
                                                 {"gb", 1'000'000'000},
                                                 {"tb", 1'000'000'000'000}});
constexpr auto duration_units = std::to_array<Unit>({{"w week weeks", 604'800'000},
                                                     {"d day days", 86'400'000},
                                                     {"h hour hours", 3'600'000},
                                                     {"m min minute minutes", 60'000},
                                                     {"s sec second seconds", 1'000},
                                                     {"ms", 1}});

std::optional<std::int64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  if (text == "0") return 0;
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  const std::string name = lower(trim({rest, end}));
  for (const Unit& unit : units) {
    const double total = number * static_cast<double>(unit.size);
    for (const std::string& spelling : split(unit.names, ' ')) {
      if (spelling == name && total < 9e18) return std::llround(total);
    }
  }
  return std::nullopt;
}

std::string one_decimal(double number) { return cat(std::round(number * 10) / 10); }

}  // namespace

std::int64_t parse_bytes(std::string_view text) {
  if (const auto bytes = parse_quantity(text, byte_units)) return *bytes;
  bad_input(quote(text), " is not a size; write it like 512MiB or 2GiB");
}

std::int64_t parse_duration_ms(std::string_view text) {
  if (const auto duration_ms = parse_quantity(text, duration_units)) return *duration_ms;
  bad_input(quote(text), " is not a duration; write it like 500ms, 30s, 5m, 2h or 7d");
}

std::int64_t parse_time_ms(std::string_view text) {
  if (text == "now") return now_ms();
  if (const auto age_ms = parse_quantity(text, duration_units)) return now_ms() - *age_ms;
  if (auto time = parse_iso_date_time(trim(text))) {
    time->nanos_of_day = time->nanos_of_day.value_or(0) / 1'000'000 * 1'000'000;
    if (const auto time_ms = to_ticks(*time, 1'000)) return *time_ms;
  }
  bad_input(quote(text), " is neither a time nor an age; write it like 2026-01-31T12:00:00Z, 7d or now");
}

std::string format_bytes(std::int64_t bytes) {
  constexpr std::array names{" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  auto number = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; number >= 1024 && unit + 1 < names.size(); ++unit) number /= 1024;
  return one_decimal(number) + names[unit];
}

std::string format_duration_ms(std::int64_t duration_ms) {
  for (const Unit& unit : std::span(duration_units).subspan(1, 4)) {
    if (duration_ms < unit.size) continue;
    return cat(one_decimal(static_cast<double>(duration_ms) / static_cast<double>(unit.size)),
               unit.names.front());
  }
  return cat(duration_ms, "ms");
}

std::string format_time_ms(std::int64_t time_ms) { return format_date_time(time_ms, 1'000) + "Z"; }

std::string for_terminal(std::string_view text) { return printable(text); }

}  // namespace calve
