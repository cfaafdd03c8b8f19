// The writing end of one table of a pipeline: its lookups, upsert and maintenance.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <expected>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "commit/open_table.h"
#include "commit/stream_position.h"
#include "pipeline/checkpoint_reader.h"
#include "pipeline/cluster/cluster.h"
#include "pipeline/letters/restarts.h"
#include "pipeline/lookup/lookups.h"
#include "pipeline/mapping/schema_tracker.h"
#include "pipeline/runtime.h"
#include "upsert/upserter.h"

namespace calve::pipeline {

/// Between `open` and `close`, each checkpoint is one `stage` and one commit. For one thread, which is not
/// one of the pool's.
class TableSink {
 public:
  /// Loads the table's lookups. The runtime must outlive it.
  TableSink(const Runtime& runtime, TableConfig config, commit::OpenTable table);
  TableSink(const TableSink&) = delete;
  TableSink& operator=(const TableSink&) = delete;
  ~TableSink() = default;

  /// The next checkpoint will follow `stored`. The tables of a pipeline with routes have one `budget`.
  void open(const commit::StoredPosition& stored, std::shared_ptr<upsert::SharedBudget> budget = nullptr);
  /// The next checkpoint will store it.
  void note_restart(std::optional<Restart> restart) { restart_ = std::move(restart); }
  /// Removes the files that are staged, and abandons a compaction that is under way.
  void close() noexcept;

  /// Merges the changes and writes their files. Readers see nothing yet. `schemas` gave the schemas of the
  /// changes, and may be null if there are none.
  void stage(TableChanges changes, std::shared_ptr<SchemaTracker> schemas, const source::Position& position);
  /// Commits the staged files, the schema that they need and the position, as one snapshot. A conflict in a
  /// checkpoint that evolves the schema is a `SchemaRace`, here as in `stage`.
  WriteResult commit();
  /// The same for several tables, under the terms of `upsert::commit_together`.
  [[nodiscard]] static std::vector<std::expected<WriteResult, std::exception_ptr>> commit_together(
      std::span<TableSink* const> sinks);
  /// Does what may wait until every table has committed and the source has been told.
  void after_checkpoint();
  /// For when no changes come: keeps the lookups and maintenance going.
  WriteResult idle();
  /// Does the maintenance that is due, unless a stop cuts it short.
  WriteResult finish();

  /// The rollback that `open` was told of, until a checkpoint has been committed.
  [[nodiscard]] const std::optional<commit::Rollback>& rollback() const { return rollback_; }
  [[nodiscard]] std::int64_t next_epoch() const { return next_epoch_; }
  /// How much memory the changes of one checkpoint may take.
  [[nodiscard]] std::int64_t budget_bytes() const { return upserter_->checkpoint_budget_bytes(); }
  void add_figures(Status::Figures& figures) const;

  [[nodiscard]] const TableConfig& config() const { return config_; }
  [[nodiscard]] commit::OpenTable& table() { return table_; }
  [[nodiscard]] const upsert::UpsertOptions& upsert_options() const { return upsert_options_; }
  /// The pipeline's memory, less that of the source and this table's lookups.
  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] commit::StoredPosition stored_position() const;

 private:
  [[nodiscard]] std::exception_ptr as_schema_race(const std::exception_ptr& error) const;
  void note_commit();
  void follow_reload(const TableChanges& changes, upsert::Checkpoint& checkpoint);
  /// Loads the lookups, and finds the columns that the settings name in the table as it is now.
  void bind_columns();
  void start_upserter();
  /// The rules for a column must hold from its first value, so it is added before the checkpoint that has it.
  void take_on_awaited_columns(const std::vector<std::shared_ptr<const Schema>>& schemas);

  const Runtime& runtime_;
  TableConfig config_;
  commit::OpenTable table_;
  std::optional<Lookups> lookups_;
  std::vector<Setting> awaited_;  ///< See `awaited_columns`.
  upsert::UpsertOptions upsert_options_;
  Resources resources_;

  std::int64_t next_epoch_ = 0;
  std::optional<commit::Rollback> rollback_;
  std::optional<Restart> restart_;
  std::atomic<bool> is_finishing_ = false;

  std::shared_ptr<upsert::SharedBudget> budget_;
  std::shared_ptr<ClusterTable> cluster_;  ///< Null if this process does all the work.
  std::optional<upsert::Upserter> upserter_;
  std::shared_ptr<upsert::Reload> reload_;  ///< The one that is under way.
  bool has_removed_others_rows_ = false;    ///< In the last checkpoint.
  std::shared_ptr<SchemaTracker> schemas_;  ///< That of the last checkpoint.
  /// The newest schema of the staged checkpoint, if the table lacks it.
  std::shared_ptr<const Schema> staged_evolution_;
};

}  // namespace calve::pipeline
