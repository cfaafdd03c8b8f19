// The description of a change to a table's files: what it adds and removes, and with what intent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calve/write.h"
#include "commit/stream_position.h"
#include "model/content_file.h"
#include "model/expression.h"

namespace calve::commit {

/// The intent and the isolation level select the conflict checks and the snapshot's `operation`.
enum class Intent : std::uint8_t {
  append,              ///< Merges manifests under `commit.manifest*`.
  overwrite_filter,    ///< Removes the files that `filter` covers; one that it cuts through is an error.
  replace_partitions,  ///< Removes the files of the partitions that `added` has.
  overwrite_files,     ///< Copy-on-write: `removed` were read under `filter`.
  delete_rows,         ///< Merge-on-read DELETE.
  update_rows,         ///< Merge-on-read UPDATE or MERGE, and row deltas.
  upsert,              ///< Merge-on-read or copy-on-write. `filter` bounds the keys that were looked up.
  rewrite,             ///< The same rows in other files.
};

struct Change {
  Intent intent = Intent::append;
  /// Data and delete files. A deletion vector replaces its data file's earlier one and the position delete
  /// files that name only that file, whether or not they are in `removed`.
  std::vector<ContentFile> added;
  /// Data and deletes, with their partitions. A data file takes with it the deletes that name only it.
  std::vector<ContentFile> removed;
  /// The data files that added position deletes point at, beyond what `only_target` shows.
  std::vector<std::string> referenced_data_files;
  Expr filter;

  std::string branch{main_branch};
  /// The snapshots after this one are checked for conflicts. If it is empty, the branch was, and all are
  /// checked.
  std::optional<std::int64_t> read_snapshot;
  Isolation isolation = Isolation::serializable;
  std::string wap_id;
  Properties snapshot_properties;

  /// The commit is skipped if the branch has this epoch or a later one, unless it is `exclusive`.
  std::optional<StreamPosition> position;
  /// Fences a stream that has one owner: it is a conflict unless the stored epoch is `position->epoch - 1`
  /// (none, for epoch 0) and the branch has been rolled back by just as much as `known_rollback` says.
  bool exclusive = false;
  std::optional<Rollback> known_rollback;

  /// Leaves `added` in place after a certain failure or a skip, for a caller that will use them again.
  bool keep_files = false;
};

}  // namespace calve::commit
