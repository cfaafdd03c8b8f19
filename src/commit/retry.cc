#include "commit/retry.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "model/properties.h"

namespace calve::commit {
namespace {

constexpr std::int64_t default_timeout_ms = 1'800'000;
constexpr std::int64_t shortest_default_wait_ms = 5;
constexpr std::int64_t longest_default_wait_ms = 60'000;
/// Room for this many rivals to take turns. Any more would only starve the writer that waited longest.
constexpr std::int64_t tries_in_longest_wait = 64;

std::optional<std::int64_t> if_set(const Properties& properties, const std::string& key) {
  if (!properties.contains(key)) return std::nullopt;
  return int_property(properties, key, 0);
}

}  // namespace

Backoff::Backoff(const Properties& table_properties, std::string_view prefix)
    : max_retries_(if_set(table_properties, cat(prefix, "num-retries"))),
      min_wait_ms_(if_set(table_properties, cat(prefix, "min-wait-ms"))),
      max_wait_ms_(if_set(table_properties, cat(prefix, "max-wait-ms"))),
      timeout_ms_(int_property(table_properties, cat(prefix, "total-timeout-ms"), default_timeout_ms)),
      start_ms_(steady_ms()) {}

Backoff Backoff::for_lost_races(const Properties& table_properties) {
  return {table_properties, "commit.retry."};
}

Backoff Backoff::for_status_checks(const Properties& table_properties) {
  Backoff backoff(table_properties, "commit.status-check.");
  backoff.max_retries_ = backoff.max_retries_.value_or(3);
  backoff.min_wait_ms_ = backoff.min_wait_ms_.value_or(1000);
  return backoff;
}

bool Backoff::wait(std::int64_t try_ms) {
  const std::int64_t left_ms = timeout_ms_ - (steady_ms() - start_ms_);
  if (left_ms <= 0 || (max_retries_ && retries_ >= *max_retries_)) return false;

  const std::int64_t unit_ms =
      std::min(min_wait_ms_.value_or(std::max(try_ms, shortest_default_wait_ms)), left_ms);
  const std::int64_t longest_ms = max_wait_ms_.value_or(
      std::min(unit_ms, longest_default_wait_ms / tries_in_longest_wait) * tries_in_longest_wait);
  std::int64_t high_ms = std::min({unit_ms, longest_ms, left_ms});
  for (std::int64_t i = 0; i <= std::min<std::int64_t>(retries_, 32); ++i) {
    high_ms += std::min(high_ms, std::min(longest_ms, left_ms) - high_ms);
  }
  const std::int64_t low_ms = std::min(min_wait_ms_.value_or(0), high_ms);
  const std::uint64_t jitter_ms = random_bits() % (static_cast<std::uint64_t>(high_ms - low_ms) + 1);
  sleep_ms(low_ms + static_cast<std::int64_t>(jitter_ms));
  ++retries_;
  return true;
}

}  // namespace calve::commit
