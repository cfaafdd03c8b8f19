// Text in other encodings, as UTF-8.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "input/byte_stream.h"

namespace calve::input {

enum class Encoding : std::uint8_t { unknown, utf8, utf16_little, utf16_big, windows_1252 };

/// Empty gives `unknown`. Throws `bad_input` on any other name that it does not know.
[[nodiscard]] Encoding parse_encoding(std::string_view name);

/// `stated`, unless a byte-order mark or the zero bytes of UTF-16 say otherwise.
[[nodiscard]] Encoding marked_encoding(std::string_view start, Encoding stated);

/// Whether this is not UTF-8, and its other bytes stand as Western accents and signs do.
[[nodiscard]] bool looks_like_windows_1252(std::string_view start);

/// What is not valid in `encoding` becomes invalid UTF-8, to be refused with its line.
[[nodiscard]] ByteStream as_utf8(ByteStream stream, Encoding encoding);

}  // namespace calve::input
