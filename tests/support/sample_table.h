// A table whose data and delete files are empty stand-ins, for tests of what metadata alone decides.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/system.h"
#include "commit/change.h"
#include "model/ddl.h"
#include "plan/scan_plan.h"
#include "storage/location.h"
#include "support/faults.h"

namespace calve::test {

using Names = std::set<std::string>;

/// The code and message of what `action` throws, as "3: message", or else "ok".
inline std::string outcome_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return cat(static_cast<int>(error.code()), ": ", error.what());
  }
  return "ok";
}

inline testing::AssertionResult fails_with(ErrorCode code, std::string_view text,
                                           const std::function<void()>& action) {
  const std::string outcome = outcome_of(action);
  if (outcome.starts_with(cat(static_cast<int>(code), ": ")) && outcome.contains(text))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the outcome was " << outcome;
}

/// In memory where that is possible, since a commit spends nearly all its time waiting for the disk.
inline std::string new_folder_name() {
  return cat(access("/dev/shm", W_OK) == 0 ? "/dev/shm/" : testing::TempDir(), "calve-", random_uuid());
}

/// `db.t (id bigint, part int)`, partitioned by `part`, in a folder of its own.
class SampleTable {
 public:
  explicit SampleTable(int format_version = 2, Properties properties = {}) {
    properties.emplace("commit.status-check.min-wait-ms", "1");
    definition = {.schema = parse_columns("id bigint, part int"),
                  .format_version = format_version,
                  .properties = std::move(properties)};
    definition.spec = parse_partition_spec("part", definition.schema);
    commit::OpenTable::create(plain_catalog, name, definition).commit_transaction();
    mine_ = commit::OpenTable::load(faulty_catalog, name);
    rival_ = commit::OpenTable::load(plain_catalog, name);
    location = mine().view().metadata->location;
    std::filesystem::create_directories(*storage::local_path(location) + "/data");
  }
  SampleTable(const SampleTable&) = delete;
  SampleTable& operator=(const SampleTable&) = delete;
  ~SampleTable() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  const std::string folder = new_folder_name();
  const catalog::TableName name{{"db"}, "t"};
  const Resources resources = make_resources({.threads = 2});
  const std::shared_ptr<FaultyStorage> faulty_storage = std::make_shared<FaultyStorage>();
  const catalog::CatalogPtr plain_catalog = catalog::open_catalog({.warehouse = folder});
  const std::shared_ptr<FaultyCatalog> faulty_catalog =
      std::make_shared<FaultyCatalog>(catalog::open_catalog({.warehouse = folder}, faulty_storage));
  NewTable definition;
  std::string location;

  /// The writer under test, which meets the faults, and another, which does not.
  commit::OpenTable& mine() { return *mine_; }
  commit::OpenTable& rival() { return *rival_; }

  /// As committed, and with no cache.
  [[nodiscard]] plan::TableView now() const {
    const catalog::LoadedTable table = *plain_catalog->load(name);
    return {table.metadata, table.storage};
  }
  [[nodiscard]] Snapshot head(std::string_view ref = main_branch) const { return *now().metadata->head(ref); }

  /// Ten rows.
  [[nodiscard]] ContentFile data(std::string_view file_name, std::int64_t part = 1) const {
    ContentFile file{
        .path = cat(location, "/data/", file_name), .partition = {0, {part}}, .rows = 10, .size_bytes = 100};
    const std::ofstream stand_in(*storage::local_path(file.path));
    return file;
  }
  /// A position delete file or a vector, as the format version has it.
  [[nodiscard]] ContentFile positions(std::string_view file_name, const ContentFile& target,
                                      std::int64_t rows = 1) const {
    ContentFile file = data(file_name);
    file.content = Content::position_deletes;
    file.partition = target.partition;
    file.referenced_data_file = target.path;
    file.rows = rows;
    if (definition.format_version < 3) return file;
    file.format = FileFormat::puffin;
    file.content_offset = 4;
    file.content_size_bytes = 40;
    return file;
  }
  [[nodiscard]] ContentFile equality(std::string_view file_name, std::int64_t part = 1) const {
    ContentFile file = data(file_name, part);
    file.content = Content::equality_deletes;
    file.equality_ids = {1};
    return file;
  }

  /// A change that has read what `table` shows now.
  [[nodiscard]] static commit::Change change(commit::OpenTable& table, commit::Intent intent,
                                             std::vector<ContentFile> added,
                                             std::vector<ContentFile> removed = {},
                                             std::string_view where = "", const CommitOptions& options = {}) {
    table.refresh();
    const MetadataPtr metadata = table.view().metadata;
    commit::Change change = commit::start_change(intent, *metadata, options);
    change.added = std::move(added);
    change.removed = std::move(removed);
    change.filter = parse_filter(where, metadata->schema());
    return change;
  }
  /// Returns the snapshot's id, or 0 if the commit was skipped.
  static std::int64_t apply(commit::OpenTable& table, commit::Intent intent, std::vector<ContentFile> added,
                            std::vector<ContentFile> removed = {}, std::string_view where = "",
                            const CommitOptions& options = {}) {
    return commit_change(table, change(table, intent, std::move(added), std::move(removed), where, options))
        .snapshot_id.value_or(0);
  }
  std::int64_t append(commit::OpenTable& table, std::string_view file_name,
                      const CommitOptions& options = {}) const {
    return apply(table, commit::Intent::append, {data(file_name)}, {}, "", options);
  }
  static void edit(commit::OpenTable& table, const std::vector<Update>& updates) {
    table.commit({.updates = [updates](commit::Attempt&) { return updates; }});
  }

  [[nodiscard]] std::vector<ContentFile> files(const plan::TableView& view,
                                               std::string_view ref = main_branch) const {
    return plan::live_files(view, view.metadata->head(ref), {}, resources);
  }
  /// The live file of that name, as its manifest has it.
  [[nodiscard]] ContentFile entry(std::string_view file_name) {
    mine().refresh();
    for (ContentFile& file : files(mine().view())) {
      if (storage::file_name(file.path) == file_name) return file;
    }
    fail("no live file is named ", file_name);
  }
  [[nodiscard]] Names live(std::string_view ref = main_branch) const {
    Names names;
    for (const ContentFile& file : files(now(), ref)) {
      EXPECT_TRUE(names.emplace(storage::file_name(file.path)).second) << file.path << " is live twice";
    }
    return names;
  }
  [[nodiscard]] Names on_disk(std::string_view subfolder = "data") const {
    Names names;
    for (const auto& file : now().storage->list(cat(location, '/', subfolder), true))
      names.emplace(storage::file_name(file.path));
    return names;
  }
  /// Checks that the data files, manifests and lists on disk are exactly those that a snapshot reaches.
  void expect_tidy() const {
    const plan::TableView view = now();
    Names reached;
    for (const auto& snapshot : view.metadata->snapshots) {
      reached.emplace(storage::file_name(snapshot->manifest_list));
      for (const ManifestFile& manifest : plan::read_manifest_list(view, *snapshot))
        reached.emplace(storage::file_name(manifest.path));
      for (const ContentFile& file : plan::live_files(view, snapshot.get(), {}, resources))
        reached.emplace(storage::file_name(file.path));
    }
    Names found = on_disk("metadata");
    std::erase_if(found, [](const std::string& file) { return !file.ends_with(".avro"); });
    found.merge(on_disk());
    EXPECT_EQ(found, reached);
  }

 private:
  std::optional<commit::OpenTable> mine_;
  std::optional<commit::OpenTable> rival_;
};

}  // namespace calve::test
