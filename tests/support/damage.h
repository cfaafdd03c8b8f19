// Feeds a decoder damaged copies of valid bytes.
#pragma once

#include <functional>
#include <string>

#include "calve/common.h"

namespace calve::test {

/// At each `stride`-th byte it cuts the bytes, and changes that byte in three ways. The decoder may accept a
/// copy or throw `calve::Error`; anything else escapes. Returns how many copies it refused.
inline int count_refusals(const std::string& bytes, std::size_t stride,
                          const std::function<void(const std::string&)>& decode) {
  int refusals = 0;
  const auto attempt = [&](const std::string& damaged) {
    try {
      decode(damaged);
    } catch (const Error&) {
      ++refusals;
    }
  };
  for (std::size_t i = 0; i < bytes.size(); i += stride) {
    attempt(bytes.substr(0, i));
    for (const int mask : {0x01, 0x46, 0x80}) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ mask);
      attempt(damaged);
    }
  }
  return refusals;
}

}  // namespace calve::test
