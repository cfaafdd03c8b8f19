#include "base/hash.h"

#include "base/bytes.h"

namespace calve {

std::int32_t murmur3(std::string_view bytes) {
  std::uint32_t hash = 0;
  std::size_t at = 0;
  for (; at + 4 <= bytes.size(); at += 4)
    hash = detail::murmur3_step(hash, load_little_endian<std::uint32_t>(&bytes[at]));
  std::uint32_t tail = 0;
  for (std::size_t end = bytes.size(); end > at; --end)
    tail = (tail << 8) | static_cast<unsigned char>(bytes[end - 1]);
  return detail::murmur3_finish(hash ^ detail::murmur3_scramble(tail),
                                static_cast<std::uint32_t>(bytes.size()));
}

}  // namespace calve
