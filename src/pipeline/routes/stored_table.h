// What a pipeline with routes keeps in one table, in its snapshots and its properties.
#pragma once

#include <optional>
#include <string>

#include "commit/stream_position.h"
#include "pipeline/routes/roster.h"
#include "pipeline/runtime.h"

namespace calve::pipeline {

struct StoredTable {
  std::optional<plan::TableView> view;  ///< Nothing if there is no such table.
  commit::StoredPosition position;
  /// Its `commit_id` is 0 without a position. That of a pipeline without routes is converted, and has a
  /// negative one.
  RoutedState state;
  RoutedState note;  ///< What `store_note` has left; otherwise its `commit_id` is 0.
  bool has_stop_reason = false;
  std::int64_t reload_id = 0;  ///< See `requested_reload`.
};

/// The settings of a route, with the name of one of its tables. Throws `bad_input` if no table can have it.
[[nodiscard]] TableConfig route_config(const PipelineConfig& config, std::size_t route,
                                       const std::string& table);

[[nodiscard]] std::int64_t source_hash_of(const PipelineConfig& config);
[[nodiscard]] StoredTable load_stored_table(const Runtime& runtime, const TableConfig& config);

/// Stores a roster when no table has changes to commit it with. It makes no snapshot. Throws `Superseded` if
/// the table has got `next_epoch` from another instance.
void store_note(const Runtime& runtime, const TableConfig& config, const RoutedState& note,
                std::int64_t next_epoch);
/// Stores why the table has stopped. Empty text removes that.
void store_stop_reason(const Runtime& runtime, const TableConfig& config, const std::string& reason);

/// Empty if there is none.
[[nodiscard]] std::string stop_reason_of(const TableConfig& config, const TableMetadata& table);

/// What the table holds of the source after a rollback, under `on-rollback: replay`.
[[nodiscard]] TableProgress rewind(const TableConfig& config, const StoredTable& stored,
                                   TableProgress progress);

}  // namespace calve::pipeline
