// A stream's position: its last committed epoch and its source's offsets. It is kept in the table, and
// survives any engine's expiry.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/edit.h"
#include "plan/manifests.h"

namespace calve::commit {

struct StreamPosition {
  std::string stream_id;
  std::int64_t epoch = 0;
  /// The source's offsets, in its own format. Only the newest is kept, in a table property,
  /// so it must be UTF-8.
  std::string state;
};

/// How far a branch has been taken back, in the terms of `StoredPosition`.
struct Rollback {
  std::optional<std::int64_t> epoch_on_branch;
  std::optional<std::int64_t> epoch_at_most;

  bool operator==(const Rollback&) const = default;
};

struct StoredPosition {
  /// The last position that was ever committed to the branch; empty if there was none.
  std::optional<StreamPosition> latest;
  /// The branch no longer holds that commit: it was rolled back or replaced.
  bool rolled_back = false;
  /// The newest epoch that the branch does hold, where that is known.
  std::optional<std::int64_t> epoch_on_branch;
  /// An upper bound on that epoch, where the snapshots that would show it have expired.
  std::optional<std::int64_t> epoch_at_most;

  [[nodiscard]] std::optional<Rollback> rollback() const {
    return rolled_back ? std::optional(Rollback{epoch_on_branch, epoch_at_most}) : std::nullopt;
  }
};

/// Reads files only if the branch's unexpired history has none of the stream's commits.
[[nodiscard]] StoredPosition find_position(const plan::TableView& view, std::string_view branch,
                                           std::string_view stream_id);

/// Maps each stream that has committed to the branch to the sequence number of its newest commit there.
[[nodiscard]] std::map<std::string, std::int64_t> last_sequence_numbers(const TableMetadata& table,
                                                                        std::string_view branch);

/// The keys of a snapshot's summary that say which epoch it committed.
inline constexpr std::string_view stream_id_key = "calve.stream-id";
inline constexpr std::string_view epoch_key = "calve.epoch";

/// Stores that `snapshot`, which has the two keys, has brought the branch to this position.
[[nodiscard]] Update store_position(std::string_view branch, const StreamPosition& position,
                                    const Snapshot& snapshot);

/// `updates` move refs or expire snapshots. Appends those that make each branch's stored positions
/// follow, so that `find_position` no longer depends on the snapshots that show them.
[[nodiscard]] std::vector<Update> with_positions(const plan::TableView& view, std::vector<Update> updates);

}  // namespace calve::commit
