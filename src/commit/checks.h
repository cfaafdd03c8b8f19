// Whether a change is well formed, and whether it conflicts with other writers.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>

#include "commit/change.h"
#include "plan/partition_set.h"

namespace calve::commit {

/// What a change has seen of its branch.
struct ReadPoint {
  std::optional<std::int64_t> snapshot_id;  ///< The newest that had been committed.
  /// Its own transaction's. When that is replayed, other writers' snapshots come before these.
  std::set<std::int64_t> own_snapshots;
};

/// The part of `check_form` that needs no files, and so can run before any is written.
void check_destination(const TableMetadata& table, const Change& change);

/// Throws `bad_input` on a change that no table should take, and `conflict` if the format version has
/// moved on from the one that it was written for.
void check_form(const TableMetadata& table, const Change& change);

/// Runs the checks that the intent and isolation select on the snapshots since `read`.
void check_conflicts(const plan::TableView& table, const Change& change, const ReadPoint& read);

/// Whether every file in `removed` must still be live.
[[nodiscard]] bool needs_removed_live(const Change& change);
/// The data files that the change's position deletes point at.
[[nodiscard]] std::unordered_set<std::string> delete_targets(const Change& change);
/// For `replace_partitions`; nothing stands for the whole table, which an unpartitioned file replaces.
[[nodiscard]] std::optional<plan::PartitionSet> replaced_partitions(const TableMetadata& table,
                                                                    const Change& change);

}  // namespace calve::commit
