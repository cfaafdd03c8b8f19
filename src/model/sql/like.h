// LIKE patterns: `%` is any text, `_` one character, and a backslash makes the next one plain.
#pragma once

#include <string>
#include <string_view>

namespace calve::sql {

/// Rewrites a pattern that has another escape character. Throws `bad_input` on a misplaced one.
[[nodiscard]] std::string with_backslash_escapes(std::string_view pattern, std::string_view escape);

[[nodiscard]] bool like(std::string_view text, std::string_view pattern);

/// What every matching text starts with.
struct LikePrefix {
  std::string text;
  std::string_view rest;  ///< The pattern from its first wildcard on.
};
[[nodiscard]] LikePrefix like_prefix(std::string_view pattern);

}  // namespace calve::sql
