#include "ingest/pipeline/target.h"

#include "calve/units.h"
#include "ingest/pipeline/file_listing.h"
#include "input/events.h"
#include "model/properties.h"
#include "table/alter.h"
#include "table/create.h"

namespace calve::ingest {
namespace {

constexpr std::int64_t default_retention_ms = std::int64_t{5} * 24 * 3600 * 1000;
constexpr std::string_view max_age_key = "history.expire.max-snapshot-age-ms";
constexpr std::string_view min_snapshots_key = "history.expire.min-snapshots-to-keep";

/// Limits on rows and files say nothing of the rate.
std::optional<std::int64_t> commit_interval_ms(const CheckpointLimits& limits) {
  if (limits.rows > 0 || limits.files > 0) return {};
  return limits.idle_ms();
}

Schema infer_from_first_file(const PipelineConfig& config, const storage::StoragePtr& storage,
                             const Resources& resources) {
  if (!config.top["columns"].members().empty() || !config.lookups.empty()) {
    bad_input("with 'columns' or 'lookups' it needs 'schema'");
  }
  const std::vector<SourceFile> files = list_source(*storage, config);
  if (files.empty()) bad_input("it has no 'schema', and the source has no file yet to take one from");
  return input::infer_event_schema(files.front().info, files.front().root(), config.source.read,
                                   table::format_version_of(*config.create), storage, resources);
}

}  // namespace

commit::OpenTable open_target(const PipelineConfig& config, const catalog::CatalogPtr& catalog,
                              const storage::StoragePtr& storage, const Resources& resources) {
  if (catalog->exists(config.table)) return commit::OpenTable::load(catalog, config.table);
  if (!config.create) {
    try {
      return commit::OpenTable::load(catalog, config.table);
    } catch (const Error& error) {
      throw_error(error.code(), cat(error.what(), " (with a 'create' section the pipeline would make it)"));
    }
  }
  return config.top["create"].blame([&] {
    TableDefinition definition = *config.create;
    // A user who sets an age does not expect a floor of snapshots beside it.
    Properties defaults = streaming_properties(commit_interval_ms(config.checkpoint));
    if (definition.properties.contains(max_age_key)) defaults.erase(cat(min_snapshots_key));
    if (config.upsert.maintenance.expire) definition.properties.merge(defaults);
    std::optional<Schema> inferred;
    if (definition.schema.empty()) inferred = infer_from_first_file(config, storage, resources);
    return commit::OpenTable::create(catalog, config.table, table::define_table(definition, inferred));
  });
}

std::string describe_retention(const TableMetadata& table) {
  const std::int64_t least = int_property(table.properties, min_snapshots_key, 1);
  return cat("it keeps snapshots for ",
             format_duration_ms(int_property(table.properties, max_age_key, default_retention_ms)),
             least > 1 ? cat(", and at least the last ", least) : "", " (history.expire.* changes that)");
}

std::string describe_history(const TableMetadata& table, std::string_view branch) {
  const std::vector<const Snapshot*> history = ancestors(table, table.head(branch));
  if (history.empty()) return "the table has no snapshot yet";
  return cat("time travel reaches back to ", format_time_ms(history.back()->timestamp_ms), " (",
             history.size(), history.size() == 1 ? " snapshot)" : " snapshots)");
}

SchemaWatch::SchemaWatch(catalog::CatalogPtr catalog, catalog::TableName name, const commit::OpenTable& table)
    : catalog_(std::move(catalog)), name_(std::move(name)) {
  note(table);
}

void SchemaWatch::note(const commit::OpenTable& table) {
  const plan::TableView view = table.view();
  const std::scoped_lock lock(mutex_);
  known_ = {
      .metadata = view.metadata, .metadata_location = table.metadata_location(), .storage = view.storage};
}

std::shared_ptr<const Schema> SchemaWatch::current() {
  // Not locked during the round trip, for which `note` and so the next commit would wait.
  std::unique_lock lock(mutex_);
  const catalog::LoadedTable known = known_;
  lock.unlock();
  std::optional<catalog::LoadedTable> loaded = catalog_->load(name_, &known);
  lock.lock();
  if (!loaded || loaded->metadata->uuid != known_.metadata->uuid) {
    conflict("table ", quote(catalog::to_string(name_)), " was dropped or renamed while the pipeline ran");
  }
  if (known_.metadata == known.metadata ||
      loaded->metadata->last_updated_ms >= known_.metadata->last_updated_ms) {
    known_ = std::move(*loaded);
  }
  if (!schema_ || *schema_ != known_.metadata->schema()) {
    schema_ = std::make_shared<const Schema>(known_.metadata->schema());
  }
  return schema_;
}

int SchemaWatch::format_version() {
  const std::scoped_lock lock(mutex_);
  return known_.metadata->format_version;
}

void SchemaWatch::add_fields(const Schema& incoming) {
  commit::OpenTable table = commit::OpenTable::load(catalog_, name_);
  table::merge_schema(table, incoming);
  note(table);
}

}  // namespace calve::ingest
