#include "table/tasks/upsert.h"

#include "base/error.h"
#include "base/text.h"
#include "commit/summary.h"
#include "storage/uncommitted_files.h"
#include "table/current_resources.h"
#include "table/tasks/delta.h"
#include "table/tasks/keys.h"
#include "table/tasks/write.h"
#include "table/upsert.h"
#include "upsert/budget.h"

namespace calve::table {
namespace {

upsert::UpsertOptions task_options(const TaskPlan& plan) {
  upsert::UpsertOptions options = to_upsert_options(plan.options, *plan.table);
  options.copy_on_write = false;
  return options;
}

}  // namespace

std::string plan_upsert_tasks(const plan::TableView& table, const WriteOptions& options) {
  const TableMetadata& metadata = *table.metadata;
  const upsert::UpsertOptions upsert = to_upsert_options(options, metadata);
  if (upsert.copy_on_write) {
    bad_input("an upsert in tasks writes deletes, since two tasks cannot copy one file; ",
              metadata.format_version == 1 ? "upgrade the table to format version 2"
                                           : "give this write the property write.merge.mode=merge-on-read");
  }
  std::ignore = upsert::bind_rules(upsert, metadata);
  TaskPlan plan{.table_uuid = metadata.uuid,
                .files = data::make_write_plan(metadata, options.write_properties, options.output_spec_id),
                .options = options,
                .table = metadata_for_tasks(metadata, write_base(metadata, options.commit.branch))};
  plan.options.key.clear();
  for (const int id : upsert.key) {
    const FieldPath path = *find_path(metadata.schema(), id);
    std::vector<std::string> names;
    for (const Field* field : path.fields) names.push_back(field->name);
    plan.options.key.push_back(join_name(names));
  }
  plan.options.commit.from_snapshot =
      commit::start_change(commit::Intent::upsert, metadata, options.commit).read_snapshot;
  return encode_plan(plan);
}

struct UpsertWorker::Kept {
  Kept(const TaskPlan& plan, const storage::StoragePtr& storage, const Resources& first)
      : made_for(plan),
        current(first),
        worker({plan.table, storage}, task_options(plan), current.following(), plan.files.properties,
               plan.files.spec.id) {}

  [[nodiscard]] bool suits(const TaskPlan& plan, const Resources& resources) const {
    const auto traits = [](const TaskPlan& of, const Resources& with) {
      return std::tuple(std::tie(of.table_uuid, of.files.schema, of.files.spec, of.files.properties,
                                 of.options.key, of.options.merge, of.options.order_by,
                                 of.options.soft_delete, with.memory_bytes, with.spill_dir),
                        with.pool->threads());
    };
    return traits(plan, resources) == traits(made_for, worker.resources());
  }

  const TaskPlan made_for;
  CurrentResources current;
  DeltaWorker worker;
};

UpsertWorker::UpsertWorker(storage::StoragePtr storage) : storage_(std::move(storage)) {}
UpsertWorker::~UpsertWorker() = default;

std::string UpsertWorker::run(const TaskPlan& plan, input::RowReader& source, const Resources& resources) {
  // After a failure nothing is kept, and the writer takes its files with it.
  std::unique_ptr<Kept> kept = std::move(kept_);
  if (kept && !kept->suits(plan, resources)) kept.reset();
  if (!kept) kept = std::make_unique<Kept>(plan, storage_, resources);
  kept->current.begin_call(resources);
  const Schema& schema = plan.table->schema();
  std::string message = kept->worker.run(plan.table, plan.files.write_id, [&](const upsert::RulesPtr& rules) {
    return to_changes(columns::read_ahead(source.read_upserts(schema, rules->key_ids),
                                          resources.share(upsert::budget::events)),
                      schema, rules);
  });
  kept->current.end_call();
  kept_ = std::move(kept);
  return message;
}

WriteResult commit_upsert_tasks(commit::OpenTable& table, const TaskPlan& plan,
                                const std::vector<std::string>& messages, const Resources& resources) {
  // The deletes that are written here would have no owner.
  if (table.in_transaction()) bad_input("the tasks of an upsert cannot be committed in a transaction");
  const auto files = files_to_commit(table, plan, messages, resources);
  if (!files) return {.skipped = true};
  const plan::TableView view = table.view();
  CommitOptions options = plan.options.commit;
  options.from_snapshot.reset();
  commit::Change change = commit::start_change(commit::Intent::upsert, *view.metadata, options);
  change.read_snapshot = plan.options.commit.from_snapshot;
  change.snapshot_properties.emplace(commit::write_id_key, plan.files.write_id);
  change.keep_files = true;
  if (view.metadata->format_version != plan.files.format_version)
    conflict("another writer has changed the format version during the upsert; run it again");

  DeltaTotals totals(plan.files.schema);
  for (const std::string& message : messages) totals.add(codec::JsonDocument(message).root());
  check_distinct_keys(view, plan, messages, resources);
  if (files->empty() && totals.rows_deleted == 0 && !change.position && change.wap_id.empty())
    return {.rows_read = totals.rows_read};
  change.filter = totals.key_filter();
  totals.write_deletes(view, plan.files, {}, change, resources);
  storage::UncommittedFiles delete_files(view.storage);
  delete_files.add_all(change.added);
  change.added.insert(change.added.begin(), files->begin(), files->end());

  const std::vector<ContentFile> added = change.added;
  WriteResult result;
  const bool is_committed = delete_files.commit([&] {
    result = commit::summarise(added, commit::commit_change(table, std::move(change)));
    return !result.skipped;
  });
  if (!is_committed) return result;
  result.rows_read = totals.rows_read;
  result.rows_deleted = totals.rows_deleted;
  return result;
}

std::vector<int> tasks_per_partition(std::span<const std::int64_t> volumes_bytes, int tasks) {
  if (tasks < 1) bad_input("there must be at least one task, not ", tasks);
  return upsert::writers_per_partition(volumes_bytes, tasks, tasks);
}

}  // namespace calve::table
