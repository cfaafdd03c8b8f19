// What routes do that the command line cannot show.

#include <gtest/gtest.h>

#include <map>
#include <mutex>

#include "pipeline/pipeline.h"
#include "pipeline/routes/roster.h"
#include "support/faults.h"
#include "support/scratch.h"

namespace calve::pipeline {
namespace {

/// Counts the requests about each table.
class CountingCatalog final : public test::FaultyCatalog {
 public:
  using FaultyCatalog::FaultyCatalog;

  std::optional<catalog::LoadedTable> load(const Name& name, const catalog::LoadedTable* known) override {
    count(name);
    return FaultyCatalog::load(name, known);
  }
  catalog::CommitResult commit(const Name& name, const catalog::LoadedTable& base,
                               const MetadataEdit& edit) override {
    count(name);
    return FaultyCatalog::commit(name, base, edit);
  }
  int requests_for(const std::string& table) {
    const std::scoped_lock lock(counts_mutex_);
    return counts_[table];
  }

 private:
  void count(const Name& name) {
    const std::scoped_lock lock(counts_mutex_);
    ++counts_[name.name];
  }

  std::mutex counts_mutex_;
  std::map<std::string, int> counts_;
};

TEST(Routes, AnIdleTableCostsNoRequest) {
  const test::Scratch folder;
  const storage::StoragePtr storage = storage::open_storage();
  const auto catalog =
      std::make_shared<CountingCatalog>(catalog::open_catalog({.warehouse = folder / "warehouse"}));
  catalog->has_transactions = false;
  storage->replace(folder / "p.yaml",
                   "{name: p, source: {path: in}, key: [id], checkpoint: {files: 1}, "
                   "tables: [{from: '*', table: 'db.{table}'}]}");
  storage->replace(folder / "in/a/0.csv", "id\n1\n");
  for (int i = 0; i < 8; ++i) storage->replace(folder / cat("in/busy/", i, ".csv"), "id\n1\n");

  std::vector<std::pair<int, int>> requests;
  const auto note = [&](const CheckpointReport& /*report*/) {
    requests.emplace_back(catalog->requests_for("a"), catalog->requests_for("busy"));
  };
  run_pipeline(catalog, storage, folder / "p.yaml", {.once = true, .on_checkpoint = note});
  ASSERT_EQ(requests.size(), 9U);
  EXPECT_EQ(requests.back().first, requests.front().first);
  EXPECT_GE(requests.back().second, requests.front().second + 8);
}

TEST(Routes, AValueIsNeverTakenForAPlaceholderOrANamespace) {
  const source::StreamName stream{"a.b.c", "x.y", "{table}", "b.c`"};
  EXPECT_EQ(table_of({.table = "{schema}.{table}"}, stream), "`{table}`.`b_c```");
  EXPECT_EQ(table_of({.table = "db.raw_{topic}"}, stream), "db.raw_x_y");
  EXPECT_EQ(table_of({.table = "{topic}"}, stream), "x.y");
}

TEST(Routes, AStreamThatPassesAnotherDoesNotTakeItAlong) {
  const auto state = [](const char* text) { return std::make_shared<const std::string>(text); };
  TableProgress progress{.at = state("9"), .behind = {{"a", state("3")}, {"b", state("5")}}};
  progress = after_step(after_step(progress, state("5")), state("7"));
  EXPECT_EQ(*progress.behind.at("a"), "7");
  EXPECT_EQ(*progress.behind.at("b"), "5");
  EXPECT_EQ(after_step(progress, nullptr).behind.size(), 1U);
}

}  // namespace
}  // namespace calve::pipeline
