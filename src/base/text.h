// Small operations on text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace calve {

[[nodiscard]] std::string lower(std::string_view text);  ///< ASCII only, like the next.
[[nodiscard]] bool equals_ignoring_case(std::string_view a, std::string_view b);
[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::vector<std::string> split(std::string_view text, char separator);
[[nodiscard]] std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The whole text as a decimal integer, with an optional sign.
[[nodiscard]] std::optional<std::int64_t> parse_int(std::string_view text);

/// "; did you mean 'x'?" if one of `known` is close to `word`, and otherwise nothing.
[[nodiscard]] std::string suggest(std::string_view word, const std::vector<std::string>& known);

[[nodiscard]] std::string to_hex(std::string_view bytes);  ///< Lower case.
[[nodiscard]] std::optional<std::string> from_hex(std::string_view text);
[[nodiscard]] std::string to_base64(std::string_view bytes);
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);

/// As Java's URLEncoder, which Iceberg's paths use: "a/b c" becomes "a%2Fb+c".
[[nodiscard]] std::string url_encode(std::string_view text);
/// "a%2Fb" becomes "a/b". A plus sign, and a percent sign without two hex digits, stay.
[[nodiscard]] std::string percent_decode(std::string_view text);

/// The length in bytes of the valid UTF-8 character that `text` starts with, or 0.
[[nodiscard]] int utf8_character_size(std::string_view text);
[[nodiscard]] bool is_utf8(std::string_view text);
/// The first `characters` code points of valid UTF-8.
[[nodiscard]] std::string_view utf8_prefix(std::string_view text, std::int64_t characters);
void append_utf8(std::string& out, char32_t code_point);

/// Splits `a.`b.c`` at the dots outside backticks. Throws on an empty part or an open backtick.
[[nodiscard]] std::vector<std::string> split_name(std::string_view dotted);
/// The inverse: puts backticks around the parts that are not plain identifiers.
[[nodiscard]] std::string join_name(const std::vector<std::string>& parts);

}  // namespace calve
