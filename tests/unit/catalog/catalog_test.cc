// One contract for every catalog, then what is special to each.

#include "catalog/catalog.h"

#include <gtest/gtest.h>

#include <thread>

#include "catalog/sqlite.h"
#include "storage/location.h"
#include "support/faults.h"
#include "support/scratch.h"

namespace calve::catalog {
namespace {

using Names = std::vector<std::string>;

const TableName events{{"db"}, "events"};
const Properties pruning{{"write.metadata.delete-after-commit.enabled", "true"},
                         {"write.metadata.previous-versions-max", "1"}};

MetadataEdit setting(const std::string& key) { return {.updates = {update::SetProperties{{{key, "1"}}}}}; }

MetadataEdit adding_snapshot(const LoadedTable& base, std::int64_t id) {
  const Snapshot snapshot{.id = id,
                          .sequence_number = base.metadata->last_sequence_number + 1,
                          .timestamp_ms = base.metadata->last_updated_ms,
                          .manifest_list = "l",
                          .operation = "append"};
  return {.updates = {update::AddSnapshot{std::make_shared<Snapshot>(snapshot)}}};
}

class Warehouse : public testing::Test {
 protected:
  void open(bool is_hadoop) {
    options = {.warehouse = scratch / "wh", .catalog = is_hadoop ? "hadoop:" + scratch / "wh" : ""};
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
    for (const auto& file : files->list(scratch / "wh/db/events/metadata", false)) {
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

class AnyCatalog : public Warehouse, public testing::WithParamInterface<bool> {
 protected:
  AnyCatalog() { open(GetParam()); }
  const std::string write_method = GetParam() ? "create_if_absent" : "create";
};

INSTANTIATE_TEST_SUITE_P(, AnyCatalog, testing::Bool(),
                         [](const auto& run) { return run.param ? "Hadoop" : "Sql"; });

TEST_P(AnyCatalog, ReadingCreatesNothing) {
  EXPECT_FALSE(catalog->load(events) || catalog->exists(events) || catalog->namespace_properties({"db"}));
  EXPECT_TRUE(catalog->list_namespaces().empty());
  EXPECT_REFUSED(catalog->drop(events), "no table 'db.events'");
  EXPECT_REFUSED(catalog->list_tables({"db"}), "no namespace 'db'");
  EXPECT_TRUE(files->list(scratch.path(), false).empty());
}

TEST_P(AnyCatalog, ATableIsCreatedOnceWithItsNamespace) {
  const LoadedTable table = create();
  EXPECT_EQ(table.metadata->location, "file://" + scratch / "wh/db/events");
  EXPECT_EQ(try_create(*rival, events).outcome, Outcome::lost_race);
  EXPECT_EQ(rival->load(events)->metadata->uuid, table.metadata->uuid);
  EXPECT_EQ(rival->list_tables({"db"}), std::vector{events});
  EXPECT_EQ(catalog->load(events, &table)->metadata, table.metadata);
  EXPECT_EQ(metadata_files().size(), 1);
}

TEST_P(AnyCatalog, ALostRaceLeavesNothing) {
  const LoadedTable base = create();
  once_before(write_method, "", [&] { rival_commits(1); });
  EXPECT_EQ(catalog->commit(events, base, setting("late")).outcome, Outcome::lost_race);
  EXPECT_EQ(catalog->commit(events, base, setting("stale")).outcome, Outcome::lost_race);
  const LoadedTable current = *catalog->load(events, &base);
  EXPECT_EQ(catalog->commit(events, current, {{require::Uuid{"other"}}, {}}).outcome, Outcome::lost_race);
  EXPECT_EQ(current.metadata->snapshots.size(), 1);
  EXPECT_EQ(metadata_files().size(), 2);
}

TEST_P(AnyCatalog, AFailedWriteThrowsAndLandsNothing) {
  const LoadedTable base = create();
  files->fail_on(write_method, ".metadata.json");
  EXPECT_REFUSED(catalog->commit(events, base, setting("k")), "injected");
  EXPECT_EQ(rival->load(events)->metadata_location, base.metadata_location);
}

TEST_P(AnyCatalog, AFailureToTidyUpDoesNotFailTheCommit) {
  create(events, pruning);
  rival_commits(2);
  files->before = [](std::string_view method, std::string_view) {
    if (method == "remove" || method == "replace") fail("injected");
  };
  EXPECT_EQ(catalog->commit(events, *catalog->load(events), setting("k")).outcome, Outcome::committed);
  EXPECT_TRUE(rival->load(events)->metadata->properties.contains("k"));
}

TEST_P(AnyCatalog, RacingWritersLoseNothingWhileOldVersionsAreRemoved) {
  create(events, pruning);
  {
    std::vector<std::jthread> writers;
    for (int writer = 1; writer <= 4; ++writer) {
      writers.emplace_back([&, writer, own = writer % 2 == 0 ? catalog : open_catalog(options)] {
        for (std::int64_t id = writer * 100; id < (writer * 100) + 10;) {
          const LoadedTable base = *own->load(events);
          const bool has_landed = base.metadata->find_snapshot(id) != nullptr;
          if (has_landed ||
              own->commit(events, base, adding_snapshot(base, id)).outcome == Outcome::committed)
            ++id;
        }
      });
    }
  }
  EXPECT_EQ(catalog->load(events)->metadata->snapshots.size(), 40);
  EXPECT_EQ(metadata_files().size(), 2);
}

TEST_P(AnyCatalog, MetadataIsCompressedOnRequest) {
  const LoadedTable table = create(events, {{"write.metadata.compression-codec", "gzip"}});
  EXPECT_TRUE(table.metadata_location.ends_with(".gz.metadata.json"));
  EXPECT_TRUE(storage::read_file(*files, table.metadata_location).starts_with("\x1f\x8b"));
  rival_commits(2);
  EXPECT_EQ(load_from_path(files, scratch / "wh/db/events").metadata->snapshots.size(), 2);
  EXPECT_REFUSED(create({{"db"}, "b"}, {{"write.metadata.compression-codec", "lzo"}}), "lzo");
}

TEST_P(AnyCatalog, AHandleOnADroppedTableNeverTouchesItsSuccessor) {
  const LoadedTable old = create();
  catalog->drop(events);
  EXPECT_EQ(catalog->commit(events, old, setting("k")).outcome, Outcome::lost_race);
  EXPECT_FALSE(catalog->exists(events));
  EXPECT_EQ(catalog->list_namespaces(), std::vector<Namespace>{{"db"}});
  const LoadedTable successor = create();
  EXPECT_EQ(catalog->commit(events, old, setting("k")).outcome, Outcome::lost_race);
  EXPECT_EQ(catalog->load(events, &old)->metadata->uuid, successor.metadata->uuid);
}

TEST_P(AnyCatalog, ADroppedTableCanBeRegisteredAgain) {
  const std::string uuid = create(events, pruning).metadata->uuid;
  rival_commits(3);
  const std::string location = catalog->load(events)->metadata_location;
  EXPECT_REFUSED(catalog->register_table(events, location), "already exists");
  catalog->drop(events);
  catalog->register_table(events,
                          GetParam() ? files->list(scratch / "wh/db/events", true).at(0).path : location);
  rival_commits(4);
  EXPECT_EQ(catalog->load(events)->metadata->uuid, uuid);
  EXPECT_EQ(catalog->load(events)->metadata->snapshots.size(), 7);
}

TEST_P(AnyCatalog, OnlyAnEmptyNamespaceIsDropped) {
  rival->create_namespace({"a", "b"}, {});
  create({{"a_"}, "metadata"});
  EXPECT_EQ(rival->list_namespaces(), (std::vector<Namespace>{{"a"}, {"a", "b"}, {"a_"}}));
  EXPECT_REFUSED(rival->create_namespace({"a"}, {}), "already exists");
  EXPECT_REFUSED(rival->drop_namespace({"a"}), "it holds 'a.b'");
  EXPECT_REFUSED(rival->drop_namespace({"a_"}), "it holds 'a_.metadata'");
  rival->drop_namespace({"a", "b"});
  rival->drop_namespace({"a"});
  EXPECT_EQ(rival->list_namespaces(), std::vector<Namespace>{{"a_"}});
}

TEST(TableNames, NoneLeavesTheWarehouse) {
  EXPECT_EQ(to_string(parse_table_name("a.b.`c.d`")), "a.b.`c.d`");
  for (const char* name : {"`..`.t", "db.`../t`", "db.`/t`", "db.`a\nb`"}) {
    EXPECT_REFUSED(parse_table_name(name), "cannot be used");
  }
  EXPECT_REFUSED(parse_table_name("t"), "'db.t'");
}

class Hadoop : public Warehouse {
 protected:
  Hadoop() { open(true); }
};

TEST_F(Hadoop, RecreatingAPrunedVersionIsNotACommit) {
  const LoadedTable base = create(events, pruning);
  once_before("create_if_absent", "", [&] { rival_commits(4); });
  EXPECT_EQ(catalog->commit(events, base, adding_snapshot(base, 1)).outcome, Outcome::lost_race);
  EXPECT_EQ(metadata_files(), (Names{"v4.metadata.json", "v5.metadata.json"}));

  // With no snapshot to look for, nothing shows whether it landed.
  once_before("create_if_absent", "", [&] { rival_commits(4); });
  EXPECT_EQ(catalog->commit(events, *catalog->load(events), setting("k")).outcome, Outcome::unknown);
  EXPECT_EQ(metadata_files(), (Names{"v8.metadata.json", "v9.metadata.json"}));
}

TEST_F(Hadoop, ACommitThatIsBuiltOnAndPrunedAtOnceIsStillACommit) {
  const LoadedTable base = create(events, pruning);
  once_before("stat", "create_if_absent", [&] { rival_commits(4); });
  EXPECT_EQ(catalog->commit(events, base, adding_snapshot(base, 1)).outcome, Outcome::committed);
  EXPECT_EQ(catalog->load(events)->metadata->snapshots.size(), 5);
}

TEST_F(Hadoop, AFailureAfterTheLinkIsUnknown) {
  const LoadedTable base = create();
  once_before("stat", "create_if_absent", [] { fail("injected"); });
  EXPECT_EQ(catalog->commit(events, base, setting("k")).outcome, Outcome::unknown);
  EXPECT_TRUE(rival->load(events)->metadata->properties.contains("k"));
}

TEST_F(Hadoop, TheHintIsOnlyAHint) {
  create();
  rival_commits(3);
  files->remove(Names{scratch / "wh/db/events/metadata/v2.metadata.json"});
  for (const char* hint : {"1", "99", "", "-3"}) {
    files->replace(scratch / "wh/db/events/metadata/version-hint.text", hint);
    EXPECT_EQ(storage::file_name(catalog->load(events)->metadata_location), "v4.metadata.json") << hint;
  }
}

class Sql : public Warehouse {
 protected:
  Sql() { open(false); }
};

TEST_F(Sql, JavasFirstLayoutIsUsedAsItIsAndViewsAreNotTables) {
  catalog->create_namespace({"db"}, {});
  Sqlite database(scratch / "wh/catalog.db");
  database.run("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type");
  create();
  rival_commits(1);
  EXPECT_EQ(database.run("SELECT * FROM iceberg_tables").at(0).size(), 5);

  database.run("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)");
  database.run("INSERT INTO iceberg_tables VALUES ('default', 'db', 'v', 'x', NULL, 'VIEW')");
  EXPECT_EQ(catalog->list_tables({"db"}), std::vector{events});
  EXPECT_REFUSED(catalog->drop({{"db"}, "v"}), "no table");
  EXPECT_REFUSED(create({{"db"}, "v"}), "belongs to a view");
  EXPECT_TRUE(files->list(scratch / "wh/db/v", true).empty());
}

TEST_F(Sql, TwoTablesNeverShareAFolder) {
  const std::string first = create().metadata->location;
  catalog->rename(events, {{"other"}, "it's; --"});
  EXPECT_EQ(catalog->load({{"other"}, "it's; --"})->metadata->location, first);
  EXPECT_TRUE(create().metadata->location.starts_with(first + '-'));
  EXPECT_FALSE(create({{"db", "events"}, "inner"}).metadata->location.starts_with(first + '/'));
}

TEST_F(Sql, PropertiesPlaceTablesAndTheirMetadata) {
  catalog->create_namespace({"db"}, {{"location", scratch / "home"}});
  EXPECT_EQ(catalog->namespace_properties({"db"}), (Properties{{"location", scratch / "home"}}));
  const LoadedTable table = create(events, {{"write.metadata.path", scratch / "meta/"}});
  EXPECT_EQ(table.metadata->location, "file://" + scratch / "home/events");
  EXPECT_TRUE(table.metadata_location.starts_with("file://" + scratch / "meta/00000-"));
  options.properties["catalog-name"] = "another";
  EXPECT_FALSE(open_catalog(options)->exists(events));
}

TEST_F(Sql, AFolderWithTwoCandidatesIsNotGuessedAt) {
  const LoadedTable table = create();
  storage::write_file(*files, scratch / "wh/db/events/metadata/00000-rival.metadata.json", "{}");
  EXPECT_REFUSED(load_from_path(files, table.metadata->location), "only the catalog knows");
}

}  // namespace
}  // namespace calve::catalog
