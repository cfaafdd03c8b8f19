#include "input/text/encoding.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "data/bulk_utf8.h"

namespace calve::input {
namespace {

constexpr char invalid_byte = '\xff';

/// For the bytes 0x80 to 0x9f; 0 where there is no character.
constexpr std::array<char16_t, 32> windows_signs = {
    0x20ac, 0,      0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
    0x2039, 0x0152, 0,      0x017d, 0,      0,      0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
    0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0,      0x017e, 0x0178};

char32_t from_windows(unsigned char byte) {
  return byte >= 0x80 && byte < 0xa0 ? windows_signs[byte - 0x80] : byte;
}

void convert_windows(std::string_view in, std::string& out) {
  for (const char byte : in) {
    if (static_cast<signed char>(byte) >= 0) {
      out += byte;
    } else if (const char32_t point = from_windows(byte); point != 0) {
      append_utf8(out, point);
    } else {
      out += invalid_byte;
    }
  }
}

/// `lead` is the first half of a pair that the previous call ended in.
void convert_utf16(std::string_view in, bool big_endian, char32_t& lead, std::string& out) {
  for (std::size_t at = 0; at + 1 < in.size(); at += 2) {
    const char32_t unit = (static_cast<unsigned char>(in[at + (big_endian ? 0 : 1)]) << 8) |
                          static_cast<unsigned char>(in[at + (big_endian ? 1 : 0)]);
    const bool is_lead = unit >= 0xd800 && unit < 0xdc00;
    const bool is_trail = unit >= 0xdc00 && unit < 0xe000;
    if ((lead != 0) != is_trail) out += invalid_byte;
    if (is_trail && lead != 0) append_utf8(out, 0x10000 + ((lead - 0xd800) << 10) + (unit - 0xdc00));
    if (!is_lead && !is_trail) append_utf8(out, unit);
    lead = is_lead ? unit : 0;
  }
  if (in.size() % 2 != 0 || (in.empty() && lead != 0)) {
    out += invalid_byte;
    lead = 0;
  }
}

}  // namespace

Encoding parse_encoding(std::string_view name) {
  std::string plain = lower(name);
  std::erase_if(plain, [](char letter) { return letter == '-' || letter == '_'; });
  if (plain.empty()) return Encoding::unknown;
  if (plain == "utf8") return Encoding::utf8;
  if (plain == "utf16" || plain == "utf16le") return Encoding::utf16_little;
  if (plain == "utf16be") return Encoding::utf16_big;
  if (plain == "windows1252" || plain == "cp1252" || plain == "latin1" || plain == "iso88591") {
    return Encoding::windows_1252;
  }
  bad_input("--encoding is utf-8, utf-16 or windows-1252, not ", quote(name),
            "; pipe any other through iconv -t utf-8");
}

Encoding marked_encoding(std::string_view start, Encoding stated) {
  if (start.starts_with("\xef\xbb\xbf")) return Encoding::utf8;
  if (start.starts_with("\xff\xfe")) return Encoding::utf16_little;
  if (start.starts_with("\xfe\xff")) return Encoding::utf16_big;
  if (start.size() < 4 || stated == Encoding::utf8 || stated == Encoding::windows_1252) return stated;
  if (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0) return Encoding::utf16_little;
  if (start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0) return Encoding::utf16_big;
  return stated;
}

bool looks_like_windows_1252(std::string_view start) {
  // The sample may end inside a UTF-8 character.
  while (!start.empty() && static_cast<signed char>(start.back()) < 0) start.remove_suffix(1);
  if (data::is_bulk_utf8(start)) return false;
  // Other alphabets come in whole words of high bytes, and Western accents in ones and twos.
  std::size_t high = 0;
  std::size_t in_long_runs = 0;
  std::size_t run = 0;
  for (std::size_t at = 0; at < start.size(); ++at) {
    const auto byte = static_cast<unsigned char>(start[at]);
    run = byte < 0x80 ? 0 : run + 1;
    if (run == 0) continue;
    if (from_windows(byte) == 0 || utf8_character_size(start.substr(at)) > 1) return false;
    ++high;
    if (run >= 3) in_long_runs += run == 3 ? 3 : 1;
  }
  return high > 0 && in_long_runs * 10 < high;
}

ByteStream as_utf8(ByteStream stream, Encoding encoding) {
  if (encoding == Encoding::unknown || encoding == Encoding::utf8) return stream;
  return [stream = std::move(stream), encoding, in = std::string(64 << 10, '\0'), ready = std::string(),
          used = std::size_t{0}, lead = char32_t{0}](std::span<char> out) mutable {
    std::size_t filled = 0;
    while (filled < out.size()) {
      if (used == ready.size()) {
        const std::string_view bytes(in.data(), stream(in));
        ready.clear();
        used = 0;
        if (encoding == Encoding::windows_1252) {
          convert_windows(bytes, ready);
        } else {
          convert_utf16(bytes, encoding == Encoding::utf16_big, lead, ready);
        }
        if (bytes.empty() && ready.empty()) break;
      }
      const std::size_t count = ready.copy(out.data() + filled, out.size() - filled, used);
      used += count;
      filled += count;
    }
    return filled;
  };
}

}  // namespace calve::input
