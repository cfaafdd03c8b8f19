#include "input/json/quoting.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace calve::input {

void append_json_string(std::string& out, std::string_view text) {
  constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  const auto is_special = [](unsigned char byte) { return byte < 0x20 || byte == '"' || byte == '\\'; };
  out += '"';
  while (true) {
    const std::size_t plain = std::ranges::find_if(text, is_special) - text.begin();
    out.append(text, 0, plain);
    if (plain == text.size()) break;
    const std::size_t known = escaped.find(text[plain]);
    out += '\\';
    out += known == std::string_view::npos ? "u00" + to_hex(text.substr(plain, 1)) : cat(letters[known]);
    text.remove_prefix(plain + 1);
  }
  out += '"';
}

}  // namespace calve::input
