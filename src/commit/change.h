// A change to a table's files, and what it means.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calve/write.h"
#include "commit/open_table.h"
#include "commit/stream_position.h"
#include "model/content_file.h"
#include "model/expression.h"

namespace calve::commit {

/// With the isolation level, it selects the conflict checks and the snapshot's `operation`.
enum class Intent : std::uint8_t {
  append,              ///< Merges manifests under `commit.manifest*`.
  fast_append,         ///< Never merges.
  overwrite_filter,    ///< Removes the files that `filter` covers; one that it cuts through is an error.
  replace_partitions,  ///< Removes the files of the partitions that `added` has.
  overwrite_files,     ///< Copy-on-write: `removed` were read under `filter`.
  delete_rows,         ///< Merge-on-read DELETE.
  update_rows,         ///< Merge-on-read UPDATE or MERGE, and row deltas.
  upsert,              ///< By key index, either way. `filter` bounds the keys that were probed.
  rewrite,             ///< The same rows in other files.
  delete_files,        ///< By metadata alone: `removed`.
};

struct Change {
  Intent intent = Intent::append;
  /// Data and deletes. A vector replaces its data file's earlier one and the position delete files that
  /// name only that file, whether or not they are in `removed`.
  std::vector<ContentFile> added;
  /// Data and deletes, with their partitions. A data file takes with it the deletes that name only it.
  std::vector<ContentFile> removed;
  /// The data files that added position deletes point at, beyond what `only_target` shows.
  std::vector<std::string> referenced_data_files;
  Expr filter;

  std::string branch{main_branch};
  /// Conflicts are sought after this one. Empty: the branch was empty, so in all of its history.
  std::optional<std::int64_t> read_snapshot;
  Isolation isolation = Isolation::serializable;
  std::string wap_id;
  Properties snapshot_properties;

  /// The commit is skipped if the branch has this epoch or a later one, unless it is `exclusive`.
  std::optional<StreamPosition> position;
  /// For a stream with one owner: a conflict unless the stored epoch is `position->epoch - 1` (none,
  /// for epoch 0) and has not been rolled back, or `accept_rollback` is set.
  bool exclusive = false;
  bool accept_rollback = false;

  /// Leaves `added` in place after a certain failure or a skip, for a caller that will use them again.
  bool keep_files = false;
};

/// Fills in what the caller chose: branch, isolation (`level_property` names the table's default, if
/// the operation has one), staging, properties, epoch, and as `read_snapshot` the branch's head.
[[nodiscard]] Change start_change(Intent intent, const TableMetadata& table, const CommitOptions& options,
                                  std::string_view level_property = {});

struct Committed {
  std::optional<std::int64_t> snapshot_id;  ///< Empty if it was skipped.
  std::int64_t rows_removed = 0;            ///< In the data files that went.
};

/// Checks the change against what has been committed since it was read, and commits it as one
/// snapshot, an empty one if need be. A failed check throws `conflict`, naming the snapshot and file.
Committed commit_change(OpenTable& table, Change change);

/// The same as part of a step of the caller's, for a change that has read nothing from an open
/// transaction. The added files stay the caller's.
[[nodiscard]] std::vector<Update> change_updates(Attempt& attempt, const Change& change,
                                                 std::int64_t snapshot_id);

/// The counts of a result that follow from the files added and from how their commit ended.
[[nodiscard]] WriteResult summarise(const std::vector<ContentFile>& added, const Committed& committed);

}  // namespace calve::commit
