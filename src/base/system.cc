#include "base/system.h"

#include <sys/random.h>

#include <cerrno>
#include <ctime>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace calve {
namespace {

std::int64_t read_clock_ms(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
}

}  // namespace

std::int64_t now_ms() { return read_clock_ms(CLOCK_REALTIME); }
std::int64_t steady_ms() { return read_clock_ms(CLOCK_MONOTONIC); }

void sleep_ms(std::int64_t duration_ms) {
  timespec left{.tv_sec = duration_ms / 1000, .tv_nsec = duration_ms % 1000 * 1'000'000};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
}

// Straight from the kernel: a seeded generator would repeat itself in a forked process.
std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) fail_errno("read", "the system's random numbers");
  return bits;
}

std::string random_uuid() {
  std::string bytes;
  append_little_endian(bytes, random_bits());
  append_little_endian(bytes, random_bits());
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  std::string text = to_hex(bytes);
  for (const std::size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return text;
}

}  // namespace calve
