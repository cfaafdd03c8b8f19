// Branches, tags and snapshots.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "calve/common.h"

namespace calve {

enum class RefType : std::uint8_t { branch, tag };

/// What is left empty stays as it is; on a new ref it falls to the table's `history.expire.*`.
struct Retention {
  std::optional<std::int64_t> min_snapshots_to_keep;  ///< Branches only.
  std::optional<std::int64_t> max_snapshot_age_ms;    ///< Branches only.
  std::optional<std::int64_t> max_ref_age_ms;

  bool operator==(const Retention&) const = default;
};

struct RefOptions {
  /// At most one of these two. With neither, the head of `main`.
  std::optional<std::int64_t> snapshot;
  std::string from_ref;
  Retention retention;
};

}  // namespace calve
