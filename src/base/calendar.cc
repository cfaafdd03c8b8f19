#include "base/calendar.h"

#include <array>

#include "base/bytes.h"
#include "base/error.h"

namespace calve {
namespace {

bool skip(std::string_view& text, char letter) {
  if (!text.starts_with(letter)) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<std::int64_t> take_digits(std::string_view& text, std::size_t least, std::size_t most) {
  std::int64_t number = 0;
  std::size_t count = 0;
  for (; count < most && count < text.size() && text[count] >= '0' && text[count] <= '9'; ++count) {
    number = (number * 10) + (text[count] - '0');
  }
  if (count < least) return std::nullopt;
  text.remove_prefix(count);
  return number;
}

std::optional<std::int64_t> take_time(std::string_view& text) {
  const auto hour = take_digits(text, 2, 2);
  const auto minute = skip(text, ':') ? take_digits(text, 2, 2) : std::nullopt;
  const bool has_second = skip(text, ':');
  const auto second = has_second ? take_digits(text, 2, 2) : 0;
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 59) return std::nullopt;
  std::int64_t nanos = 0;
  if (has_second && skip(text, '.')) {
    const std::size_t before = text.size();
    const auto fraction = take_digits(text, 1, 9);
    if (!fraction) return std::nullopt;
    nanos = *fraction;
    for (std::size_t digits = before - text.size(); digits < 9; ++digits) nanos *= 10;
  }
  return (((*hour * 3600) + (*minute * 60) + *second) * nanos_per_second) + nanos;
}

std::optional<int> parse_offset(std::string_view text) {
  skip(text, ' ');
  if (text == "Z" || text == "z" || text == "UTC") return 0;
  const bool west = skip(text, '-');
  if (!west && !skip(text, '+')) return std::nullopt;
  const auto hours = take_digits(text, 2, 2);
  const auto minutes = skip(text, ':') || !text.empty() ? take_digits(text, 2, 2) : 0;
  if (!hours || !minutes || *hours > 18 || *minutes > 59 || !text.empty()) return std::nullopt;
  return static_cast<int>((*hours * 3600) + (*minutes * 60)) * (west ? -1 : 1);
}

std::string padded(std::int64_t number, std::size_t width) {
  std::string digits = std::to_string(number);
  return digits.size() < width ? digits.insert(0, width - digits.size(), '0') : digits;
}

}  // namespace

CivilDate civil_from_days(std::int64_t days) {
  constexpr std::int64_t days_per_era = 146'097;
  const std::int64_t since_march = days + 719'468;
  const std::int64_t in_era = floor_mod(since_march, days_per_era);
  const std::int64_t year = (in_era - (in_era / 1460) + (in_era / 36'524) - (in_era / 146'096)) / 365;
  const auto in_year = static_cast<int>(in_era - ((year * 365) + (year / 4) - (year / 100)));
  const int month = ((5 * in_year) + 2) / 153;
  return {.year = year + (floor_div(since_march, days_per_era) * 400) + (month >= 10 ? 1 : 0),
          .month = month + (month >= 10 ? -9 : 3),
          .day = in_year - (((153 * month) + 2) / 5) + 1};
}

bool is_valid(CivilDate date) {
  constexpr std::array<int, 12> lengths{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  if (date.month < 1 || date.month > 12 || date.day < 1) return false;
  const bool leap = date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
  return date.day <= lengths[date.month - 1] + (leap && date.month == 2 ? 1 : 0);
}

std::optional<DateTime> parse_iso_date_time(std::string_view text) {
  const bool negative = skip(text, '-');
  const auto year = take_digits(text, 4, negative || skip(text, '+') ? 7 : 4);
  const auto month = skip(text, '-') ? take_digits(text, 2, 2) : std::nullopt;
  const auto day = skip(text, '-') ? take_digits(text, 2, 2) : std::nullopt;
  if (!year || !month || !day) return std::nullopt;
  const CivilDate date{negative ? -*year : *year, static_cast<int>(*month), static_cast<int>(*day)};
  if (!is_valid(date)) return std::nullopt;

  DateTime result{.days = days_from_civil(date)};
  if (text.empty()) return result;
  if (!skip(text, 'T') && !skip(text, 't') && !skip(text, ' ')) return std::nullopt;
  result.nanos_of_day = take_time(text);
  if (!result.nanos_of_day) return std::nullopt;
  if (text.empty()) return result;
  result.offset_seconds = parse_offset(text);
  return result.offset_seconds ? std::optional(result) : std::nullopt;
}

std::optional<std::int64_t> parse_iso_time(std::string_view text) {
  const auto nanos = take_time(text);
  return text.empty() ? nanos : std::nullopt;
}

std::optional<std::int64_t> to_ticks(const DateTime& time, std::int64_t ticks_per_second) {
  const std::int64_t nanos_per_tick = nanos_per_second / ticks_per_second;
  const std::int64_t nanos = time.nanos_of_day.value_or(0);
  const Int128 seconds = (Int128{time.days} * seconds_per_day) - time.offset_seconds.value_or(0);
  const Int128 ticks = (seconds * ticks_per_second) + (nanos / nanos_per_tick);
  if (nanos % nanos_per_tick != 0 || ticks > INT64_MAX || ticks < INT64_MIN) return std::nullopt;
  return static_cast<std::int64_t>(ticks);
}

std::string format_date(std::int64_t days) {
  const CivilDate date = civil_from_days(days);
  const std::string_view sign = date.year < 0 ? "-" : date.year > 9999 ? "+" : "";
  return cat(sign, padded(date.year < 0 ? -date.year : date.year, 4), '-', padded(date.month, 2), '-',
             padded(date.day, 2));
}

std::string format_time_of_day(std::int64_t ticks, std::int64_t ticks_per_second) {
  const std::int64_t seconds = ticks / ticks_per_second;
  std::string text =
      cat(padded(seconds / 3600, 2), ':', padded(seconds / 60 % 60, 2), ':', padded(seconds % 60, 2));
  if (ticks % ticks_per_second == 0) return text;
  text += cat('.', padded(ticks % ticks_per_second * (nanos_per_second / ticks_per_second), 9));
  while (text.ends_with("000")) text.resize(text.size() - 3);
  return text;
}

std::string format_date_time(std::int64_t ticks, std::int64_t ticks_per_second) {
  const std::int64_t ticks_per_day = ticks_per_second * seconds_per_day;
  return cat(format_date(floor_div(ticks, ticks_per_day)), 'T',
             format_time_of_day(floor_mod(ticks, ticks_per_day), ticks_per_second));
}

}  // namespace calve
