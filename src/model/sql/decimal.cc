#include "model/sql/decimal.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>
#include <cstdint>

#include "base/text.h"
#include "model/value.h"

namespace calve::sql {
namespace {

constexpr int max_digits = 38;

/// An unsigned 256-bit number: room for the product of any two decimals.
struct Wide {
  UInt128 high = 0;
  UInt128 low = 0;

  auto operator<=>(const Wide&) const = default;
};

UInt128 magnitude(Int128 number) { return number < 0 ? -static_cast<UInt128>(number) : number; }
UInt128 ten_to(int exponent) { return static_cast<UInt128>(power_of_ten(exponent)); }

Wide operator+(Wide a, Wide b) {
  const UInt128 low = a.low + b.low;
  return {.high = a.high + b.high + (low < a.low ? 1 : 0), .low = low};
}

Wide operator-(Wide a, Wide b) {
  return {.high = a.high - b.high - (a.low < b.low ? 1 : 0), .low = a.low - b.low};
}

Wide product(UInt128 a, UInt128 b) {
  const UInt128 a_low = static_cast<std::uint64_t>(a);
  const UInt128 b_low = static_cast<std::uint64_t>(b);
  const auto shifted = [](UInt128 middle) { return Wide{.high = middle >> 64, .low = middle << 64}; };
  return Wide{.high = (a >> 64) * (b >> 64), .low = a_low * b_low} + shifted((a >> 64) * b_low) +
         shifted(a_low * (b >> 64));
}

struct Division {
  Wide quotient;
  UInt128 rest = 0;
};

/// The divisor is below 2^127, as every decimal is.
Division long_division(Wide dividend, UInt128 divisor) {
  if (dividend.high == 0)
    return {.quotient = {.low = dividend.low / divisor}, .rest = dividend.low % divisor};
  Division result{.quotient = {.high = dividend.high / divisor}, .rest = dividend.high % divisor};
  for (int bit = 127; bit >= 0; --bit) {
    result.rest = (result.rest << 1) | ((dividend.low >> bit) & 1);
    if (result.rest >= divisor) {
      result.rest -= divisor;
      result.quotient.low |= UInt128{1} << bit;
    }
  }
  return result;
}

std::optional<Int128> with_sign(Wide size, bool negative) {
  if (size >= Wide{.low = ten_to(max_digits)}) return std::nullopt;
  return negative ? -static_cast<Int128>(size.low) : static_cast<Int128>(size.low);
}

Wide rounded_quotient(Wide dividend, UInt128 divisor) {
  const Division division = long_division(dividend, divisor);
  return division.quotient + Wide{.low = division.rest * 2 >= divisor ? 1U : 0U};
}

Wide drop_digits(Wide number, int digits) {
  if (digits == 0) return number;
  if (digits > max_digits) number = long_division(number, ten_to(digits - max_digits)).quotient;
  return rounded_quotient(number, ten_to(std::min(digits, max_digits)));
}

Wide size_at(Decimal number, int scale) {
  return product(magnitude(number.unscaled), ten_to(scale - number.scale));
}

}  // namespace

bool fits_precision(Int128 unscaled, int precision) { return magnitude(unscaled) < ten_to(precision); }

std::optional<Int128> rescale(Decimal number, int scale) {
  const Wide size = scale >= number.scale
                        ? size_at(number, scale)
                        : drop_digits({.low = magnitude(number.unscaled)}, number.scale - scale);
  return with_sign(size, number.unscaled < 0);
}

std::optional<Int128> add(Decimal a, Decimal b, int scale) {
  const int common = std::max(a.scale, b.scale);
  const Wide first = size_at(a, common);
  const Wide second = size_at(b, common);
  const bool same_sign = (a.unscaled < 0) == (b.unscaled < 0);
  const Wide size = same_sign ? first + second : std::max(first, second) - std::min(first, second);
  return with_sign(drop_digits(size, common - scale), (first >= second ? a : b).unscaled < 0);
}

std::optional<Int128> multiply(Decimal a, Decimal b, int scale) {
  const Wide size = product(magnitude(a.unscaled), magnitude(b.unscaled));
  return with_sign(drop_digits(size, a.scale + b.scale - scale), (a.unscaled < 0) != (b.unscaled < 0));
}

std::optional<Int128> divide(Decimal a, Decimal b, int scale) {
  const int shift = scale - a.scale + b.scale;
  const bool negative = (a.unscaled < 0) != (b.unscaled < 0);
  if (shift < 0) {
    return with_sign(drop_digits({.low = magnitude(a.unscaled) / magnitude(b.unscaled)}, -shift), negative);
  }
  const Wide head = product(magnitude(a.unscaled), ten_to(std::max(shift - max_digits, 0)));
  if (head.high != 0) return std::nullopt;
  const Wide dividend = product(head.low, ten_to(std::min(shift, max_digits)));
  return with_sign(rounded_quotient(dividend, magnitude(b.unscaled)), negative);
}

Int128 remainder(Decimal a, Decimal b) {
  const int common = std::max(a.scale, b.scale);
  const Wide dividend = size_at(a, common);
  const Wide divisor = size_at(b, common);
  // Only one of the two was scaled up, so the smaller one has at most 38 digits.
  const UInt128 rest = divisor > dividend  ? dividend.low
                       : b.scale == common ? long_division(dividend, divisor.low).rest
                                           : dividend.low % divisor.low;
  return a.unscaled < 0 ? -static_cast<Int128>(rest) : static_cast<Int128>(rest);
}

std::optional<Int128> parse_rounded(std::string_view text, int scale) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  std::int64_t exponent = 0;
  if (const std::size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    const auto written = parse_int(text.substr(mark + 1));
    if (!written) return std::nullopt;
    exponent = std::clamp<std::int64_t>(*written, INT32_MIN, INT32_MAX);
    text = text.substr(0, mark);
  }
  const std::size_t point = std::min(text.find('.'), text.size());
  if (text.empty() || text == ".") return std::nullopt;

  // How many more digits lie before the place where the number is rounded.
  std::int64_t wanted = static_cast<std::int64_t>(point) + exponent + scale;
  const UInt128 too_large = ten_to(max_digits - 1);
  UInt128 size = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i == point) continue;
    if (text[i] < '0' || text[i] > '9' || (wanted > 0 && size >= too_large)) return std::nullopt;
    if (wanted > 0) size = (size * 10) + (text[i] - '0');
    if (wanted == 0 && text[i] >= '5') ++size;
    --wanted;
  }
  if (size == 0 || wanted <= 0) return with_sign({.low = size}, negative);
  if (wanted > max_digits) return std::nullopt;
  return with_sign(product(size, ten_to(static_cast<int>(wanted))), negative);
}

double to_double(Decimal number) {
  // Both are exact as doubles, so their quotient is correctly rounded.
  if (magnitude(number.unscaled) < UInt128{1} << 53 && number.scale <= 22) {
    return static_cast<double>(number.unscaled) / static_cast<double>(power_of_ten(number.scale));
  }
  const std::string text = format_decimal(number.unscaled, number.scale);
  double result = 0;
  std::from_chars(text.data(), text.data() + text.size(), result);
  return result;
}

std::optional<Int128> from_double(double number, int scale) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  return parse_rounded({digits.data(), end}, scale);
}

}  // namespace calve::sql
