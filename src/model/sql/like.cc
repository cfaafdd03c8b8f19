#include "model/sql/like.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace calve::sql {
namespace {

std::size_t character_size(std::string_view text, std::size_t at) {
  return static_cast<unsigned char>(text[at]) < 0x80 ? 1 : std::max(1, utf8_character_size(text.substr(at)));
}

/// Where the plain byte at `at` is: behind its backslash, if it has one.
std::size_t past_escape(std::string_view pattern, std::size_t at) {
  return pattern[at] == '\\' && at + 1 < pattern.size() ? at + 1 : at;
}

}  // namespace

std::string with_backslash_escapes(std::string_view pattern, std::string_view escape) {
  if (escape.empty() || character_size(escape, 0) != escape.size()) {
    bad_input("ESCAPE takes one character, not ", quote(escape));
  }
  std::string result;
  for (std::string_view rest = pattern; !rest.empty();) {
    const bool escaped = rest.starts_with(escape);
    if (escaped) rest.remove_prefix(escape.size());
    if (escaped && !rest.starts_with(escape) && !rest.starts_with('%') && !rest.starts_with('_')) {
      bad_input("in the pattern ", quote(pattern), ", only %, _ or itself may follow ", quote(escape));
    }
    if (escaped || rest.front() == '\\') result += '\\';
    const std::size_t size = character_size(rest, 0);
    result += rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return result;
}

bool like(std::string_view text, std::string_view pattern) {
  // After a mismatch only the latest % needs to take more text, so there is no deeper backtracking.
  std::size_t after_percent = 0;
  std::size_t percent_took = 0;
  std::size_t p = 0;
  for (std::size_t t = 0; t < text.size();) {
    const bool more = p < pattern.size();
    if (more && pattern[p] == '%') {
      after_percent = ++p;
      percent_took = t;
      if (p == pattern.size()) return true;
    } else if (more && pattern[p] == '_') {
      t += character_size(text, t);
      ++p;
    } else if (more && pattern[past_escape(pattern, p)] == text[t]) {
      p = past_escape(pattern, p) + 1;
      ++t;
    } else if (after_percent != 0) {
      t = percent_took += character_size(text, percent_took);
      p = after_percent;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('%', p) == std::string_view::npos;
}

LikePrefix like_prefix(std::string_view pattern) {
  LikePrefix prefix;
  std::size_t at = 0;
  while (at < pattern.size() && pattern[at] != '%' && pattern[at] != '_') {
    at = past_escape(pattern, at);
    prefix.text += pattern[at++];
  }
  prefix.rest = pattern.substr(at);
  return prefix;
}

}  // namespace calve::sql
