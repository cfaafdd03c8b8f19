#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/error.h"

namespace calve {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::string_view hex_digits = "0123456789abcdef";

char lower_letter(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_letter(char c) {
  return is_digit(c) || c == '_' || (lower_letter(c) >= 'a' && lower_letter(c) <= 'z');
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t swap = diagonal + (lower_letter(letter) == lower_letter(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({swap, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = lower_letter(c);
  return out;
}

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return lower_letter(x) == lower_letter(y); });
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return text.substr(text.size());
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(at + 1)) {
    parts.emplace_back(text.substr(0, at));
  }
  parts.emplace_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (std::size_t i = 0; i < parts.size(); ++i) out.append(i == 0 ? "" : separator).append(parts[i]);
  return out;
}

std::optional<std::int64_t> parse_int(std::string_view text) {
  if (text.size() > 1 && text.front() == '+' && is_digit(text[1])) text.remove_prefix(1);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  const std::string* best = nullptr;
  std::size_t limit = std::min(word.size(), std::max<std::size_t>(3, (word.size() / 3) + 1));
  for (const std::string& candidate : known) {
    if (candidate.size() >= word.size() + limit || word.size() >= candidate.size() + limit) continue;
    if (const std::size_t distance = edit_distance(word, candidate); distance < limit) {
      limit = distance;
      best = &candidate;
    }
  }
  return best == nullptr ? "" : cat("; did you mean ", quote(*best), "?");
}

std::string to_hex(std::string_view bytes) {
  std::string out;
  for (const unsigned char byte : bytes) out.append({hex_digits[byte >> 4], hex_digits[byte & 15]});
  return out;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string out;
  for (std::size_t i = 0; i < text.size(); i += 2) {
    const std::size_t high = hex_digits.find(lower_letter(text[i]));
    const std::size_t low = hex_digits.find(lower_letter(text[i + 1]));
    if (high > 15 || low > 15) return std::nullopt;
    out += static_cast<char>((high << 4) | low);
  }
  return out;
}

std::string to_base64(std::string_view bytes) {
  std::string out;
  unsigned bits = 0;
  int count = 0;
  for (const unsigned char byte : bytes) {
    bits = (bits << 8) | byte;
    for (count += 8; count >= 6; count -= 6) out += base64_digits[(bits >> (count - 6)) & 63];
  }
  if (count > 0) out += base64_digits[(bits << (6 - count)) & 63];
  return out.append((4 - (out.size() % 4)) % 4, '=');
}

std::optional<std::string> from_base64(std::string_view text) {
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  if (text.size() % 4 == 1) return std::nullopt;
  std::string out;
  unsigned bits = 0;
  int count = 0;
  for (const char letter : text) {
    const std::size_t digit = base64_digits.find(letter);
    if (digit > 63) return std::nullopt;
    bits = (bits << 6) | digit;
    count += 6;
    if (count >= 8) out += static_cast<char>(bits >> (count -= 8));
  }
  return out;
}

std::string url_encode(std::string_view text) {
  constexpr std::string_view upper_hex = "0123456789ABCDEF";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (is_word_letter(c) || c == '-' || c == '.' || c == '*') {
      out += c;
    } else if (c == ' ') {
      out += '+';
    } else {
      out.append({'%', upper_hex[byte >> 4], upper_hex[byte & 15]});
    }
  }
  return out;
}

std::string percent_decode(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string escaped = text[at] == '%' ? from_hex(text.substr(at + 1, 2)).value_or("") : "";
    out += escaped.empty() ? text[at] : escaped[0];
    at += 2 * escaped.size();
  }
  return out;
}

int utf8_character_size(std::string_view text) {
  if (text.empty()) return 0;
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  const std::size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if (text.size() < size) return 0;
  char32_t code = first & (0x7f >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = (code << 6) | (text[i] & 0x3f);
  }
  const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  return overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : static_cast<int>(size);
}

bool is_utf8(std::string_view text) {
  while (const int size = utf8_character_size(text)) text.remove_prefix(size);
  return text.empty();
}

std::string_view utf8_prefix(std::string_view text, std::int64_t characters) {
  if (static_cast<std::int64_t>(text.size()) <= characters) return text;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80 && characters-- == 0) return text.substr(0, i);
  }
  return text;
}

void append_utf8(std::string& out, char32_t code_point) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  int tail = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xff80 >> tail) | (code_point >> (6 * tail)));
  while (tail-- > 0) out += static_cast<char>(0x80 | ((code_point >> (6 * tail)) & 0x3f));
}

std::vector<std::string> split_name(std::string_view dotted) {
  std::vector<std::string> parts(1);
  bool quoted = false;
  for (std::size_t i = 0; i < dotted.size(); ++i) {
    if (quoted && dotted.substr(i, 2) == "``") {
      parts.back() += dotted[i++];
    } else if (dotted[i] == '`') {
      quoted = !quoted;
    } else if (dotted[i] == '.' && !quoted) {
      parts.emplace_back();
    } else {
      parts.back() += dotted[i];
    }
  }
  if (quoted) bad_input("the name ", quote(dotted), " has a backtick that is not closed");
  if (std::ranges::contains(parts, "")) bad_input("the name ", quote(dotted), " has an empty part");
  return parts;
}

std::string join_name(const std::vector<std::string>& parts) {
  std::string out;
  for (const std::string& part : parts) {
    const bool plain = !part.empty() && !is_digit(part.front()) && std::ranges::all_of(part, is_word_letter);
    out.append(out.empty() ? "" : ".").append(plain ? "" : "`");
    for (const char c : part) out.append(c == '`' ? 2 : 1, c);
    out.append(plain ? "" : "`");
  }
  return out;
}

}  // namespace calve
