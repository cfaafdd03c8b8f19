#include "ingest/pipeline.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "ingest/pipeline/columns.h"
#include "ingest/pipeline/file_source.h"
#include "ingest/pipeline/session.h"
#include "ingest/pipeline/target.h"

namespace calve::ingest {
namespace {

constexpr std::int64_t max_decode_ahead_bytes = std::int64_t{64} << 20;
constexpr std::size_t max_remembered_warnings = 1'000;

/// A pipeline runs for months, and meets the same thing in file after file.
std::function<void(std::string_view)> without_repeats(std::function<void(std::string_view)> warn) {
  struct Seen {
    std::mutex mutex;
    std::set<std::string, std::less<>> messages;
  };
  return [warn = std::move(warn), seen = std::make_shared<Seen>()](std::string_view message) {
    const std::scoped_lock lock(seen->mutex);
    if (seen->messages.size() > max_remembered_warnings) seen->messages.clear();
    if (seen->messages.emplace(message).second) warn(message);
  };
}

Resources pipeline_resources(const PipelineConfig& config, RunOptions run) {
  if (run.memory_bytes == 0) run.memory_bytes = config.memory_bytes;
  run.on_progress = nullptr;  // Progress is what has been committed.
  Resources resources = make_resources(run);
  resources.warn = without_repeats(resources.warn);
  return resources;
}

}  // namespace

WriteResult run_pipeline(const catalog::CatalogPtr& catalog, const storage::StoragePtr& storage,
                         std::string_view pipeline_file, const IngestOptions& options) {
  const bool rebuilding = !options.rebuild_where.empty();
  if (!rebuilding && (options.dry_run || options.force))
    bad_input("--dry-run and --force are for --rebuild --where");
  const PipelineConfig config = load_pipeline(*storage, pipeline_file, options.set);
  const Resources resources = pipeline_resources(config, options.run);
  const auto notify = [&](const std::string& message) {
    if (options.on_notice) options.on_notice(message);
  };

  // A stop that comes during the set-up is met by the stream, which then ends in good order.
  Resources uninterrupted = resources;
  uninterrupted.should_stop = [] { return false; };
  commit::OpenTable table = rebuilding ? commit::OpenTable::load(catalog, config.table)
                                       : open_target(config, catalog, storage, uninterrupted);
  const Schema schema = table.view().metadata->schema();
  Lookups lookups(config, schema, catalog, storage, uninterrupted);
  Session session{config,    options,  catalog, storage, table, lookups, bind_upsert_options(config, schema),
                  resources, resources};
  session.upsert.enrichments = lookups.enrichments();
  session.decoding.memory_bytes = std::min(resources.memory_bytes / 16, max_decode_ahead_bytes);
  session.writing.memory_bytes =
      std::max(resources.memory_bytes / 4,
               resources.memory_bytes - session.decoding.memory_bytes - lookups.memory_bytes());
  if (rebuilding) return rebuild(session);

  check_source_exists(config, *storage, options.once, resources);
  if (table.in_transaction()) {
    // A pipeline that cannot run must not leave a table behind.
    std::ignore = ColumnMap(config, schema);
    std::ignore = Upserter(table, session.upsert, session.writing);
    table.commit_transaction();
    notify(cat("created ", table.name(), "; ",
               config.upsert.maintenance.expire ? describe_retention(*table.view().metadata)
                                                : "its snapshots are kept until you expire them"));
  }
  const WriteResult result = stream(session);
  if (result.snapshots > 0) notify(describe_history(*table.view().metadata, config.branch));
  return result;
}

}  // namespace calve::ingest
