// Numbers as bytes. Byte strings are `std::string` throughout.
#pragma once

#include <bit>
#include <cstring>
#include <string>

namespace calve {

static_assert(std::endian::native == std::endian::little);

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

template <typename T>
[[nodiscard]] T load_little_endian(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void append_little_endian(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace calve
