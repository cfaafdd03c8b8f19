// A catalog under test, and a rival on the same tables.
#pragma once

#include <gtest/gtest.h>

#include "catalog/catalog.h"
#include "storage/location.h"
#include "support/faults.h"
#include "support/scratch.h"

namespace calve::catalog {

using Names = std::vector<std::string>;

inline const TableName events{{"db"}, "events"};
inline const Properties pruning{{"write.metadata.delete-after-commit.enabled", "true"},
                                {"write.metadata.previous-versions-max", "1"}};

inline MetadataEdit setting(const std::string& key) {
  return {.updates = {update::SetProperties{{{key, "1"}}}}};
}

inline MetadataEdit guarded(const LoadedTable& base, const std::vector<Update>& updates) {
  return {requirements_for(*base.metadata, updates), updates};
}

inline MetadataEdit adding_snapshot(const LoadedTable& base, std::int64_t id) {
  const Snapshot snapshot{.id = id,
                          .sequence_number = base.metadata->last_sequence_number + 1,
                          .timestamp_ms = base.metadata->last_updated_ms,
                          .manifest_list = "l",
                          .operation = "append"};
  return guarded(base, {update::AddSnapshot{std::make_shared<Snapshot>(snapshot)},
                        update::SetRef{std::string(main_branch), {.snapshot_id = id}}});
}

class Warehouse : public testing::Test {
 protected:
  void open(std::string address, Properties properties = {}) {
    options = {
        .warehouse = scratch / "wh", .catalog = std::move(address), .properties = std::move(properties)};
    catalog = open_catalog(options, files);
    rival = open_catalog(options);
  }

  static CommitResult try_create(Catalog& in, const TableName& name, Properties properties = {}) {
    NewTable table{.schema = {.fields = {{.id = 1, .name = "id", .type = primitive(TypeId::int64)}}},
                   .properties = std::move(properties)};
    const LoadedTable staged = in.stage_create(name, table);
    table.location = staged.metadata->location;
    return in.commit(name, {.metadata = std::make_shared<TableMetadata>(), .storage = staged.storage},
                     {{require::Create{}}, creation_updates(table, staged.metadata->uuid)});
  }

  LoadedTable create(const TableName& name = events, Properties properties = {}) {
    const CommitResult result = try_create(*catalog, name, std::move(properties));
    EXPECT_EQ(result.outcome, Outcome::committed) << result.reason;
    return result.table;
  }

  void rival_commits(int times) {
    for (int i = 0; i < times; ++i) {
      const LoadedTable base = *rival->load(events);
      ASSERT_EQ(rival->commit(events, base, adding_snapshot(base, 100 + std::ssize(base.metadata->snapshots)))
                    .outcome,
                Outcome::committed);
    }
  }

  /// Runs `action` before the first call of `method` that follows one of `after`.
  void once_before(const std::string& method, const std::string& after, const std::function<void()>& action) {
    files->before = [=, stage = after.empty() ? 1 : 0](std::string_view called, std::string_view) mutable {
      if (stage == 1 && called == method) {
        stage = 2;
        action();
      }
      if (stage == 0 && called == after) stage = 1;
    };
  }

  [[nodiscard]] Names metadata_files() const {
    Names names;
    for (const auto& file : files->list(scratch / "wh", true)) {
      if (file.path.ends_with(".metadata.json")) names.emplace_back(storage::file_name(file.path));
    }
    return names;
  }

  test::Scratch scratch;
  std::shared_ptr<test::FaultyStorage> files = std::make_shared<test::FaultyStorage>();
  CatalogOptions options;
  CatalogPtr catalog;
  CatalogPtr rival;
};

}  // namespace calve::catalog
