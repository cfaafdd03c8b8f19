#include "pipeline/table_sink.h"

#include <algorithm>
#include <utility>

#include "base/assert.h"
#include "base/text.h"
#include "pipeline/mapping/upsert_binding.h"
#include "pipeline/shared_table.h"
#include "pipeline/table_position.h"
#include "upsert/group_commit.h"

namespace calve::pipeline {
namespace {

/// Each lookup's source has its own health in `/metrics`.
std::vector<source::Context> lookup_contexts(const Runtime& runtime, const TableConfig& config) {
  std::vector<source::Context> contexts(config.lookups.size(), runtime.source);
  for (std::size_t i = 0; i < contexts.size(); ++i) {
    contexts[i].health = std::make_shared<source::Health>();
    if (!config.lookups[i].stream) continue;
    const std::string name =
        cat(config.is_routed ? cat(catalog::to_string(config.name), '.') : "", "lookups.", i);
    runtime.status.update([&](Status::Figures& figures) { figures.servers[name] = contexts[i].health; });
  }
  return contexts;
}

/// A stop that comes while files or tables are loaded for lookups is met later, when checkpoints begin.
Resources without_stop(Resources resources) {
  resources.should_stop = [] { return false; };
  return resources;
}

}  // namespace

TableSink::TableSink(const Runtime& runtime, TableConfig config, commit::OpenTable table)
    : runtime_(runtime), config_(std::move(config)), table_(std::move(table)), resources_(runtime.resources) {
  if (runtime.options.scheduler != nullptr) cluster_ = std::make_shared<ClusterTable>(runtime, config_);
  bind_columns();
}

void TableSink::bind_columns() {
  const MetadataPtr table = table_.view().metadata;
  lookups_.emplace(config_, table->schema(), runtime_.catalog, runtime_.source.storage,
                   without_stop(runtime_.resources), lookup_contexts(runtime_, config_));
  upsert_options_ = bind_upsert_options(config_, table->schema());
  upsert_options_.enrichments = lookups_->enrichments();
  if (cluster_) cluster_->bind(table->schema(), upsert_options_.key);
  awaited_ = awaited_columns(config_, table->schema());
  resources_.memory_bytes =
      std::max(runtime_.resources.memory_bytes / 4, runtime_.writing_bytes() - lookups_->memory_bytes());
}

void TableSink::take_on_awaited_columns(const std::vector<std::shared_ptr<const Schema>>& schemas) {
  const auto has_any = [&](const std::shared_ptr<const Schema>& schema) {
    return awaited_columns(config_, *schema).size() < awaited_.size();
  };
  if (!awaited_.empty() && std::ranges::any_of(schemas, has_any)) {
    upserter_.reset();
    table_.refresh();
    if (staged_evolution_) {
      table_.begin();
      schemas_->evolve(table_, staged_evolution_);
      table_.commit_transaction();
      schemas_->evolved(table_, std::exchange(staged_evolution_, nullptr));
    }
    bind_columns();
    start_upserter();
  }
  for (const Setting& name : awaited_) {
    const auto brings_it = [&](const TableConfig& route) {
      return route.settings["columns"][name.text()].present();
    };
    if (std::ranges::any_of(runtime_.config.route_tables, brings_it)) continue;
    resources_.warn(cat(name.origin, ": ", printable(name.dotted), " waits for a column ", quote(name.text()),
                        ", which no route has brought to ", quote(table_.name()), " so far"));
  }
}

commit::StoredPosition TableSink::stored_position() const {
  return commit::find_position(table_.view(), config_.branch, config_.pipeline);
}

void TableSink::open(const commit::StoredPosition& stored, std::shared_ptr<upsert::SharedBudget> budget) {
  table_.expect_no_rivals();
  next_epoch_ = stored.latest ? stored.latest->epoch + 1 : 0;
  rollback_ = stored.rollback();
  budget_ = std::move(budget);
  start_upserter();
}

void TableSink::start_upserter() {
  upsert::UpsertOptions options = upsert_options_;
  options.maintenance.stream_id = config_.pipeline;
  options.maintenance.remote = cluster_;
  if (cluster_) options.cache_dir.clear();
  // A stop lets the checkpoints that are under way finish. It cuts short only the last maintenance.
  is_finishing_ = false;
  Resources writing = resources_;
  writing.should_stop = [this] { return is_finishing_ && resources_.should_stop(); };
  upserter_.emplace(table_, std::move(options), writing, budget_);
}

void TableSink::close() noexcept {
  upserter_.reset();
  reload_.reset();
  schemas_.reset();
}

std::exception_ptr TableSink::as_schema_race(const std::exception_ptr& error) const {
  try {
    std::rethrow_exception(error);
  } catch (const Error& thrown) {
    const bool is_transaction = staged_evolution_ || restart_;
    return is_transaction && thrown.code() == ErrorCode::conflict ? std::make_exception_ptr(SchemaRace())
                                                                  : error;
  }
}

void TableSink::stage(TableChanges changes, std::shared_ptr<SchemaTracker> schemas,
                      const source::Position& position) {
  CALVE_ASSERT(!position.state.empty(), "a checkpoint has no position");
  schemas_ = std::move(schemas);
  lookups_->refresh();
  note_other_writers(config_, table_);
  std::vector<std::shared_ptr<const Schema>> used;
  for (const upsert::Events& events : changes.events) used.push_back(events.schema);
  staged_evolution_ = used.empty() ? nullptr : schemas_->newest_uncommitted(used);
  // The reader may have seen a column that another writer has just added, and its values must not be dropped.
  const auto differs = [known = table_.view().metadata](const std::shared_ptr<const Schema>& schema) {
    return schema->fields != known->schema().fields;
  };
  if (!staged_evolution_ && std::ranges::any_of(used, differs)) table_.refresh();
  upsert::Checkpoint checkpoint;
  checkpoint.events = std::move(changes.events);
  checkpoint.truncates = changes.truncates && follows_truncation(config_, table_);
  checkpoint.truncated_at_us = changes.truncated_at_us;
  follow_reload(changes, checkpoint);
  checkpoint.change.position = {.stream_id = config_.pipeline, .epoch = next_epoch_, .state = position.state};
  checkpoint.change.exclusive = true;
  checkpoint.change.known_rollback = rollback_;
  checkpoint.change.snapshot_properties[cursor_key(config_)] = position.cursor;
  try {
    take_on_awaited_columns(used);
    if (changes.kept) checkpoint.remote = cluster_->shuffle(*std::move(changes.kept));
    if (staged_evolution_ || restart_) {
      checkpoint.evolve = [this](commit::OpenTable& table) {
        if (staged_evolution_) schemas_->evolve(table, staged_evolution_);
        if (restart_) store_restart(config_, table, *restart_);
      };
    }
    upserter_->stage(std::move(checkpoint));
  } catch (const Error&) {
    std::rethrow_exception(as_schema_race(std::current_exception()));
  }
}

void TableSink::follow_reload(const TableChanges& changes, upsert::Checkpoint& checkpoint) {
  if (reload_) reload_->note(checkpoint.events, upsert_options_.key);
  if (changes.ends_reload) {
    CALVE_ASSERT(reload_, "a reload ends that has not begun");
    if (const std::optional<Expr> scope = reloaded_rows(config_, table_, *changes.ends_reload)) {
      checkpoint.ended_reload = reload_;
      checkpoint.reload_scope = *scope;
    }
    reload_.reset();
  }
  has_removed_others_rows_ = checkpoint.ended_reload && is_always_true(checkpoint.reload_scope);
  if (!changes.begins_reload) return;
  // A reload that could not end is refused before it reads anything.
  std::ignore = reloaded_rows(config_, table_, *changes.begins_reload);
  reload_ = std::make_shared<upsert::Reload>(resources_.spill_dir);
}

void TableSink::note_commit() {
  ++next_epoch_;
  restart_.reset();
  rollback_.reset();
  if (staged_evolution_) schemas_->evolved(table_, std::exchange(staged_evolution_, nullptr));
}

WriteResult TableSink::commit() {
  WriteResult result;
  try {
    result = upserter_->commit();
  } catch (const Error&) {
    std::rethrow_exception(as_schema_race(std::current_exception()));
  }
  note_commit();
  return result;
}

std::vector<std::expected<WriteResult, std::exception_ptr>> TableSink::commit_together(
    std::span<TableSink* const> sinks) {
  std::vector<upsert::Upserter*> upserters;
  for (TableSink* sink : sinks) upserters.push_back(&*sink->upserter_);
  std::vector<std::expected<WriteResult, std::exception_ptr>> results = upsert::commit_together(upserters);
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (results[i]) {
      sinks[i]->note_commit();
    } else {
      results[i] = std::unexpected(sinks[i]->as_schema_race(results[i].error()));
    }
  }
  return results;
}

void TableSink::after_checkpoint() {
  if (has_removed_others_rows_) forget_other_writers(config_, table_);
  note_other_writers(config_, table_);
  if (schemas_) schemas_->note(table_);
}

WriteResult TableSink::idle() {
  const WriteResult result = upserter_->idle();
  lookups_->follow();
  return result;
}

WriteResult TableSink::finish() {
  is_finishing_ = true;
  try {
    return upserter_->finish();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::commit_unknown || !resources_.should_stop()) throw;
    return {};
  }
}

void TableSink::add_figures(Status::Figures& figures) const {
  const MetadataPtr table = table_.view().metadata;
  Status::Table& own = figures.tables[catalog::to_string(config_.name)];
  own.note_head(table->head(config_.branch));
  own.index_bytes = upserter_ ? upserter_->index_bytes() : 0;
  own.lookup_bytes = lookups_->memory_bytes();
}

}  // namespace calve::pipeline
