#include "table/tasks.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "codec/content_json.h"
#include "codec/json.h"
#include "codec/metadata_json.h"
#include "model/properties.h"
#include "plan/scan_plan.h"
#include "storage/remote.h"
#include "table/write.h"

namespace calve::table {
namespace {

constexpr int protocol_version = 1;
constexpr std::string_view write_id_key = "calve.write-id";

struct TaskPlan {
  std::string table_uuid;
  data::WritePlan files;
  WriteOptions options;  ///< Its `from_snapshot` is the snapshot that was read, if there was one.
};

void write_properties(codec::JsonWriter& json, std::string_view name, const Properties& properties) {
  json.key(name).begin_object();
  for (const auto& [key, value] : properties) json.member(key, value);
  json.end_object();
}

Properties read_properties(const codec::Json& json, std::string_view name) {
  Properties properties;
  for (const codec::Json& member : json.members_of(name)) properties.emplace(member.key(), member.as_text());
  return properties;
}

void check_version(const codec::Json& json, std::string_view key) {
  const auto version = json.find_int(key);
  if (!version) bad_input("the text is not a ", key);
  if (*version != protocol_version)
    bad_input("the ", key, " has version ", *version, ", which needs a newer Calve");
}

std::string encode_plan(const TaskPlan& plan) {
  const CommitOptions& commit = plan.options.commit;
  codec::JsonWriter json;
  json.begin_object().member("calve-write-plan", protocol_version).member("table-uuid", plan.table_uuid);
  json.member("write-id", plan.files.write_id).member("format-version", plan.files.format_version);
  json.member("location", plan.files.table_location);
  json.key("schema").raw(codec::encode_schema(plan.files.schema));
  json.key("spec").raw(codec::encode_spec(plan.files.spec));
  json.key("sort-order").raw(codec::encode_sort_order(plan.files.sort_order));
  write_properties(json, "properties", plan.files.properties);
  json.member("mode", static_cast<int>(plan.options.mode)).member("where", plan.options.where);
  json.key("files").begin_array();
  for (const std::string& path : plan.options.files) json.text(path);
  json.end_array().member("branch", commit.branch).member("wap-id", commit.wap_id);
  json.key("serializable").boolean(commit.isolation != Isolation::snapshot);
  json.member("from-snapshot", commit.from_snapshot)
      .member("stream-id", commit.stream_id)
      .member("epoch", commit.epoch);
  write_properties(json, "snapshot-properties", commit.snapshot_properties);
  return json.end_object().finish();
}

TaskPlan decode_plan(std::string_view text) {
  const codec::JsonDocument document(text);
  const codec::Json json = document.root();
  check_version(json, "calve-write-plan");
  const auto text_at = [&](std::string_view key) { return std::string(json.at(key).as_text()); };
  TaskPlan plan{
      .table_uuid = text_at("table-uuid"),
      .files = {.format_version = json.at("format-version").as_int(),
                .schema = codec::decode_schema(json.at("schema").dump()),
                .spec = codec::decode_spec(json.at("spec").dump()),
                .sort_order = codec::decode_sort_order(json.at("sort-order").dump()),
                .table_location = text_at("location"),
                .properties = read_properties(json, "properties"),
                .write_id = text_at("write-id")},
      .options = {.mode = static_cast<WriteMode>(json.at("mode").as_int()),
                  .where = text_at("where"),
                  .commit = {.branch = text_at("branch"),
                             .wap_id = text_at("wap-id"),
                             .snapshot_properties = read_properties(json, "snapshot-properties"),
                             .isolation = json.at("serializable").as_bool() ? Isolation::serializable
                                                                            : Isolation::snapshot,
                             .from_snapshot = json.find_long("from-snapshot"),
                             .stream_id = text_at("stream-id"),
                             .epoch = json.find_long("epoch")}}};
  for (const codec::Json& path : json.items_of("files")) plan.options.files.emplace_back(path.as_text());
  return plan;
}

std::vector<ContentFile> files_of(const TaskPlan& plan, const std::vector<std::string>& messages) {
  std::vector<ContentFile> files;
  std::set<std::string> paths;
  for (const std::string& message : messages) {
    const codec::JsonDocument document(message);
    check_version(document.root(), "calve-task-message");
    if (document.root().at("write-id").as_text() != plan.files.write_id)
      bad_input("a task's message belongs to another plan");
    for (ContentFile& file : codec::decode_files(document.root().at("files").dump())) {
      if (!paths.insert(file.path).second)
        bad_input("a task's message is given twice: it has ", quote(file.path));
      files.push_back(std::move(file));
    }
  }
  return files;
}

plan::TableView newest_state(commit::OpenTable& table, const TaskPlan& plan) {
  table.refresh();
  plan::TableView view = table.view();
  if (view.metadata->uuid != plan.table_uuid)
    conflict("the plan was made for another table, or the table has been created anew");
  return view;
}

/// Whether the plan's snapshot is there or, since that may have expired, any of the files is live.
bool has_landed(const plan::TableView& table, const TaskPlan& plan, const std::vector<ContentFile>& files,
                const Resources& resources) {
  const TableMetadata& metadata = *table.metadata;
  for (const auto& snapshot : metadata.snapshots) {
    if (find_property(snapshot->summary, write_id_key) == plan.files.write_id) return true;
  }
  std::set<std::string_view> paths;
  for (const ContentFile& file : files) paths.insert(file.path);
  for (const auto& [name, ref] : metadata.refs) {
    // With the history since the plan whole, its snapshot would have been found.
    const auto history = ancestors(metadata, metadata.head(name));
    const auto read = plan.options.commit.from_snapshot;
    if (!history.back()->parent_id || (read && std::ranges::contains(history, *read, &Snapshot::id)))
      continue;
    for (const ContentFile& live : plan::live_files(table, history.front(), {}, resources)) {
      if (paths.contains(live.path)) return true;
    }
  }
  return false;
}

}  // namespace

std::string plan_tasks(const plan::TableView& table, const WriteOptions& options,
                       const Resources& resources) {
  if (options.merge_schema)
    bad_input("tasks cannot merge the schema; alter the table before making the plan");
  TaskPlan plan{
      .table_uuid = table.metadata->uuid, .files = plan_files(*table.metadata, options), .options = options};
  plan.options.commit.from_snapshot = start_write(table, options, plan.files.schema, resources).read_snapshot;
  return encode_plan(plan);
}

std::string run_task(std::string_view plan_text, input::Source& source, const storage::StoragePtr& storage,
                     const Resources& resources) {
  const TaskPlan plan = decode_plan(plan_text);
  // Each attempt has file names of its own.
  data::WritePlan attempt = plan.files;
  attempt.write_id = random_uuid();
  const auto files =
      write_files(attempt, parse_filter(plan.options.where, attempt.schema), source, storage, resources);
  codec::JsonWriter json;
  json.begin_object().member("calve-task-message", protocol_version).member("write-id", plan.files.write_id);
  return json.key("files").raw(codec::encode_files(files)).end_object().finish();
}

WriteResult commit_tasks(commit::OpenTable& table, std::string_view plan_text,
                         const std::vector<std::string>& messages, const Resources& resources) {
  TaskPlan plan = decode_plan(plan_text);
  const std::vector<ContentFile> files = files_of(plan, messages);
  const plan::TableView view = newest_state(table, plan);
  if (has_landed(view, plan, files, resources)) return {.skipped = true};
  storage::side_by_side(files.size(), [&](std::size_t i) {
    if (!view.storage->stat(files[i].path))
      bad_input("the task's file ", quote(files[i].path), " is gone; was the write aborted?");
  });
  const auto read_snapshot = plan.options.commit.from_snapshot;
  // An append does not depend on what it read, which may have expired.
  if (plan.options.mode == WriteMode::append) plan.options.commit.from_snapshot.reset();
  commit::Change change = start_write(view, plan.options, plan.files.schema, resources);
  if (plan.options.mode != WriteMode::append) change.read_snapshot = read_snapshot;
  change.snapshot_properties.emplace(write_id_key, plan.files.write_id);
  change.keep_files = true;
  return commit_write(table, std::move(change), files);
}

void abort_tasks(commit::OpenTable& table, std::string_view plan_text,
                 const std::vector<std::string>& messages, const Resources& resources) {
  const TaskPlan plan = decode_plan(plan_text);
  const std::vector<ContentFile> files = files_of(plan, messages);
  const plan::TableView view = newest_state(table, plan);
  if (has_landed(view, plan, files, resources)) return;
  std::vector<std::string> paths;
  for (const ContentFile& file : files) paths.push_back(file.path);
  view.storage->remove(paths);
}

}  // namespace calve::table
