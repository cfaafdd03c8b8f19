#include "model/properties.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "model/schema.h"

namespace calve {
namespace {

[[noreturn]] void bad_property(std::string_view key, std::string_view value, std::string_view wanted) {
  bad_input("the property ", quote(key), " is ", quote(value), ", but must be ", wanted);
}

}  // namespace

std::optional<std::string> find_property(const Properties& properties, std::string_view key) {
  const auto found = properties.find(key);
  return found == properties.end() ? std::nullopt : std::optional(found->second);
}

std::string text_property(const Properties& properties, std::string_view key, std::string_view fallback) {
  return find_property(properties, key).value_or(std::string(fallback));
}

std::int64_t int_property(const Properties& properties, std::string_view key, std::int64_t fallback,
                          std::int64_t least) {
  const auto text = find_property(properties, key);
  if (!text) return fallback;
  const auto number = parse_int(trim(*text));
  if (!number || *number < least) bad_property(key, *text, cat("a whole number, at least ", least));
  return *number;
}

double double_property(const Properties& properties, std::string_view key, double fallback) {
  const auto text = find_property(properties, key);
  if (!text) return fallback;
  const auto number = from_text(trim(*text), primitive(TypeId::float64));
  if (!number || !std::isfinite(std::get<double>(*number))) bad_property(key, *text, "a number");
  return std::get<double>(*number);
}

bool bool_property(const Properties& properties, std::string_view key, bool fallback) {
  return properties.contains(key) ? choice_property(properties, key, {"true", "false"}) == "true" : fallback;
}

std::string choice_property(const Properties& properties, std::string_view key,
                            const std::vector<std::string>& choices) {
  const std::string text = text_property(properties, key, choices.front());
  std::string choice = lower(trim(text));
  if (!std::ranges::contains(choices, choice)) bad_property(key, text, "one of " + join(choices, ", "));
  return choice;
}

}  // namespace calve
