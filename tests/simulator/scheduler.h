// Threads, time and randomness that follow from a seed.
//
// The simulator is linked with Calve's ordinary libraries, and supplies the few functions through which they
// start a thread, wait, and read the clock or the system's random numbers. Every thread becomes a coroutine
// on the one real thread, which runs until it waits. Time moves only when all of them wait.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace calve::sim {

/// SplitMix64, since the standard library's distributions differ between versions.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(bits() % limit); }
  /// Never, for 0.
  bool one_in(std::int64_t odds) { return odds > 0 && below(odds) == 0; }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

 private:
  std::uint64_t state_;
};

/// Runs `main`, and returns when it and all the threads that it has started have ended. If they wait for
/// each other, or the clock passes a day, the program ends with a message that names the seed.
void simulate(std::uint64_t seed, const std::function<void()>& main);

/// The time that `now_ms` gives where the clock is right.
[[nodiscard]] std::int64_t true_time_ms();

/// From now on `now_ms` is this far behind, for the calling thread and for those that it starts.
void set_clock_lag(const std::int64_t* lag_ms);

}  // namespace calve::sim
