// How long to wait between the tries of a commit.
#pragma once

#include <cstdint>
#include <optional>

#include "calve/common.h"

namespace calve::commit {

/// Waits that double, with jitter, under `commit.retry.*` or `commit.status-check.*`.
class Backoff {
 public:
  [[nodiscard]] static Backoff for_lost_races(const Properties& table_properties);
  [[nodiscard]] static Backoff for_status_checks(const Properties& table_properties);

  /// Sleeps, or returns false if the retries or the time are used up. `try_ms` is how long the failed
  /// try took: where the table sets no waits, they are scaled to it.
  [[nodiscard]] bool wait(std::int64_t try_ms = 0);
  [[nodiscard]] std::int64_t retries() const { return retries_; }

 private:
  Backoff(const Properties& table_properties, std::string_view prefix);

  std::optional<std::int64_t> max_retries_;
  std::optional<std::int64_t> min_wait_ms_;
  std::optional<std::int64_t> max_wait_ms_;
  std::int64_t timeout_ms_;
  std::int64_t start_ms_;
  std::int64_t retries_ = 0;
};

}  // namespace calve::commit
