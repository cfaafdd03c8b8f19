// What is special to names, and to the catalogs that need no server.

#include "catalog/database.h"
#include "warehouse.h"

namespace calve::catalog {
namespace {

TEST(TableNames, NoneLeavesTheWarehouse) {
  EXPECT_EQ(to_string(parse_table_name("a.b.`c.d`")), "a.b.`c.d`");
  for (const char* name : {"`..`.t", "db.`../t`", "db.`/t`", "db.`a\nb`"}) {
    EXPECT_REFUSED(parse_table_name(name), "cannot be used");
  }
  EXPECT_REFUSED(parse_table_name("t"), "'db.t'");
}

class Hadoop : public Warehouse {
 protected:
  Hadoop() { open("hadoop:" + scratch / "wh"); }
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
  Sql() { open(""); }
};

TEST_F(Sql, JavasFirstLayoutIsUsedAsItIsAndViewsAreNotTables) {
  catalog->create_namespace({"db"}, {});
  const auto database = open_sqlite(scratch / "wh/catalog.db");
  database->run("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type");
  create();
  rival_commits(1);
  EXPECT_EQ(database->run("SELECT * FROM iceberg_tables").at(0).size(), 5);

  database->run("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)");
  database->run("INSERT INTO iceberg_tables VALUES ('default', 'db', 'v', 'x', NULL, 'VIEW')");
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
