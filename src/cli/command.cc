#include "cli/command.h"

#include <charconv>

#include "calve/units.h"

namespace calve::cli {
namespace {

[[noreturn]] void bad_value(std::string_view name, std::string_view value, const std::string& wanted) {
  bad_usage(std::string(name) + " takes " + wanted + ", not '" + for_terminal(value) + "'");
}

}  // namespace

Options concat(std::initializer_list<Options> groups) {
  Options all;
  for (const Options& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

void bad_usage(const std::string& message) { throw Error(ErrorCode::bad_input, message); }

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>() : found->second;
}

std::string Arguments::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? all(name).back() : std::string(fallback);
}

std::vector<std::string> Arguments::list(std::string_view name) const {
  std::vector<std::string> items;
  for (const std::string& value : all(name)) {
    items.emplace_back();
    bool quoted = false;
    for (const char c : value) {
      quoted = quoted != (c == '`');
      if (c == ',' && !quoted) {
        items.emplace_back();
      } else if (c != ' ' || !items.back().empty()) {
        items.back() += c;
      }
    }
  }
  return items;
}

Properties Arguments::pairs(std::string_view name) const {
  Properties properties;
  for (const std::string& pair : all(name)) {
    const std::size_t equals = pair.find('=');
    // The text is not repeated, since it may be a secret.
    if (equals == std::string::npos || equals == 0)
      bad_usage(std::string(name) + " takes two parts with '=' between them");
    properties[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return properties;
}

std::optional<std::int64_t> Arguments::number(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const std::string value = text(name);
  std::int64_t result = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
  if (error != std::errc() || end != value.data() + value.size()) bad_value(name, value, "a whole number");
  return result;
}

std::optional<int> Arguments::small_number(std::string_view name) const {
  const auto result = number(name);
  if (result && (*result < 0 || *result > INT32_MAX))
    bad_value(name, text(name), "a number from 0 to 2147483647");
  return result;
}

std::optional<std::int64_t> Arguments::parsed(std::string_view name,
                                              std::int64_t (*parse)(std::string_view)) const {
  try {
    return has(name) ? std::optional(parse(text(name))) : std::nullopt;
  } catch (const Error& error) {
    bad_usage(std::string(name) + ": " + error.what());
  }
}

std::optional<int> Arguments::choice(std::string_view name, const std::vector<std::string>& choices) const {
  if (!has(name)) return std::nullopt;
  std::string known;
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (choices[index] == text(name)) return static_cast<int>(index);
    known.append(index == 0 ? "" : index + 1 == choices.size() ? " or " : ", ").append(choices[index]);
  }
  bad_value(name, text(name), known);
}

}  // namespace calve::cli
