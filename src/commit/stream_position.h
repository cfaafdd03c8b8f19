// How far a stream has been committed. It is kept in the table, and survives any engine's expiry.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/metadata.h"

namespace calve::commit {

struct StreamPosition {
  std::string stream_id;
  std::int64_t epoch = 0;
  /// The source's own account of what it has read. Only the newest is kept, in a table property.
  std::string state;
};

struct StoredPosition {
  /// The last that was ever committed to the branch; empty if there was none.
  std::optional<StreamPosition> latest;
  /// The branch no longer holds that commit: it was rolled back or replaced.
  bool rolled_back = false;
  /// The newest epoch that the branch does hold, where that is known.
  std::optional<std::int64_t> epoch_on_branch;
};

[[nodiscard]] StoredPosition find_position(const TableMetadata& table, std::string_view branch,
                                           std::string_view stream_id);

}  // namespace calve::commit
