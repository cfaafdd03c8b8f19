// A pipeline beside another writer, at moments that the command line cannot choose.

#include <arrow/record_batch.h>
#include <gtest/gtest.h>

#include <atomic>

#include "catalog/backends.h"
#include "commit/open_table.h"
#include "pipeline/pipeline.h"
#include "support/scratch.h"
#include "table/alter.h"
#include "table/scan.h"

namespace calve::pipeline {
namespace {

// The table is not local, since only then does a pipeline presume that it has not changed.
TEST(OtherWriters, AColumnThatWasJustAddedGetsItsValues) {
  const test::Scratch folder;
  const storage::StoragePtr storage =
      storage::relocated(storage::open_storage(), {{"store://lake", folder / "lake"}});
  const catalog::CatalogPtr catalog = catalog::open_hadoop_catalog("store://lake", storage);
  const auto open = [&] { return commit::OpenTable::load(catalog, catalog::parse_table_name("db.t")); };
  storage->replace(folder / "p.yaml",
                   "{name: p, table: db.t, source: {path: in}, create: {schema: id int}, "
                   "checkpoint: {files: 1}, maintenance: off}");
  storage->replace(folder / "in/1.csv", "id\n1\n");

  std::atomic<int> checkpoints = 0;
  const auto add_column = [&](const CheckpointReport& /*report*/) {
    if (++checkpoints > 1) return;
    commit::OpenTable table = open();
    table::alter(table, {"ADD COLUMN extra int"});
    storage->replace(folder / "in/2.csv", "id,extra\n2,5\n");
  };
  run_pipeline(catalog, storage, folder / "p.yaml",
               {.on_checkpoint = add_column, .run = {.should_stop = [&] { return checkpoints > 1; }}});

  std::int64_t rows = 0;
  table::ScanRows scan = table::scan(open().view(), {.where = "extra = 5"});
  while (const Batch batch = scan.batches()) rows += batch->num_rows();
  EXPECT_EQ(rows, 1);
}

}  // namespace
}  // namespace calve::pipeline
