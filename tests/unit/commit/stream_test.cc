#include "base/text.h"
#include "commit/position_parts.h"
#include "support/sample_table.h"

namespace calve::commit {
namespace {

using test::fails_with;
using test::Names;
using test::SampleTable;

std::int64_t checkpoint(SampleTable& t, OpenTable& table, std::int64_t epoch,
                        std::optional<Rollback> known = {}) {
  Change change = t.change(table, Intent::append, {});
  change.position = StreamPosition{"s", epoch, cat("offset;", epoch)};
  change.exclusive = true;
  change.known_rollback = known;
  return *commit_change(table, change).snapshot_id;
}

StoredPosition position(const SampleTable& t) { return find_position(t.now(), "main", "s"); }

/// As another engine does them: with no regard for Calve's properties.
void foreign_rollback(SampleTable& t, std::int64_t id) {
  t.edit(t.rival(), {update::SetRef{"main", {.snapshot_id = id}}});
}
void foreign_expiry(SampleTable& t) {
  const MetadataPtr table = t.now().metadata;
  update::RemoveSnapshots all_but_head;
  for (const auto& snapshot : table->snapshots) {
    if (snapshot.get() != table->head()) all_but_head.ids.push_back(snapshot->id);
  }
  t.edit(t.rival(), {all_but_head});
}

TEST(Stream, IsStoredInTheDocumentedFormat) {
  SampleTable t;
  const std::int64_t id = checkpoint(t, t.mine(), 0);
  EXPECT_EQ(t.now().metadata->properties.at("calve.stream.s@main"),
            cat("1;0;", id, ";1;", t.head().timestamp_ms, ";held;offset;0"));
  EXPECT_EQ(t.head().summary.at("calve.stream-id"), "s");
  EXPECT_EQ(t.head().summary.at("calve.epoch"), "0");

  t.edit(t.mine(), {update::SetProperties{{{"calve.stream.s@main", "3;anything"}}}});
  EXPECT_TRUE(fails_with(ErrorCode::failed, "newer Calve", [&] { position(t); }));
  t.edit(t.mine(), {update::SetProperties{{{"calve.stream.s@main", "1;x"}}}});
  EXPECT_TRUE(fails_with(ErrorCode::failed, "not a stream position", [&] { position(t); }));
}

TEST(Stream, APositionInPartsIsReadWholeAndLeavesNoPartBehind) {
  SampleTable t;
  const std::int64_t id = checkpoint(t, t.mine(), 0);
  t.edit(t.mine(), {update::SetProperties{{{"calve.stream.s@main", "2;2;"},
                                           {"calve.stream-part.s@main#0", cat("1;0;", id, ";1;5;held;off")},
                                           {"calve.stream-part.s@main#1", "set;é"}}}});
  EXPECT_EQ(position(t).latest->state, "offset;é");
  t.edit(t.mine(), {update::RemoveProperties{{"calve.stream-part.s@main#1"}}});
  EXPECT_TRUE(fails_with(ErrorCode::failed, "is missing", [&] { position(t); }));
  t.edit(t.mine(), {update::RemoveProperties{{"calve.stream.s@main"}}});
  EXPECT_FALSE(t.now().metadata->properties.contains("calve.stream-part.s@main#0"));
}

TEST(Stream, ALongPositionIsSplitBetweenCharacters) {
  const std::string key = "calve.stream.s@main";
  TableMetadata table = *SampleTable().now().metadata;
  for (const int characters : {2000, 700, 10}) {
    std::string value = "1;x";
    for (int i = 0; i < characters; ++i) value += "é";
    table = apply(table,
                  with_split_positions(table.properties, {update::SetProperties{{{key, value}}}}, 1000), 0);
    EXPECT_EQ(whole_position(table.properties, key), value);
    std::size_t bytes_in_parts = 0;
    for (const auto& [name, text] : table.properties) {
      EXPECT_TRUE(text.size() <= 1000 && is_utf8(text));
      if (name.starts_with("calve.stream-part.")) bytes_in_parts += text.size();
    }
    EXPECT_EQ(bytes_in_parts, characters > 10 ? value.size() : 0);
  }
}

TEST(Stream, AnEpochThatARivalCommitsDuringTheTryIsSkipped) {
  SampleTable t;
  const CommitOptions epoch{.stream_id = "s", .epoch = 4};
  t.faulty_catalog->next_commit(test::Fault::none, [&] { t.append(t.rival(), "theirs", epoch); });
  EXPECT_EQ(t.append(t.mine(), "mine", epoch), 0);
  EXPECT_EQ(t.live(), Names{"theirs"});
  t.expect_tidy();
}

TEST(Stream, ASecondOwnerIsFenced) {
  SampleTable t;
  EXPECT_TRUE(fails_with(ErrorCode::conflict, "no position", [&] { checkpoint(t, t.mine(), 1); }));
  t.faulty_catalog->next_commit(test::Fault::none, [&] { checkpoint(t, t.rival(), 0); });
  EXPECT_TRUE(fails_with(ErrorCode::conflict, "another instance", [&] { checkpoint(t, t.mine(), 0); }));
}

TEST(Stream, SurvivesAnotherEnginesExpiry) {
  for (const int version : {1, 2}) {
    SampleTable t(version);
    checkpoint(t, t.mine(), 0);
    for (const std::string name : {"a", "b"}) {
      t.append(t.rival(), name);
      foreign_expiry(t);
      EXPECT_EQ(position(t).latest->state, "offset;0");
      EXPECT_FALSE(position(t).rolled_back);
    }
    checkpoint(t, t.mine(), 1);
  }
}

TEST(Stream, NoticesAnotherEnginesRollback) {
  SampleTable t;
  const std::int64_t first = checkpoint(t, t.mine(), 0);
  checkpoint(t, t.mine(), 1);
  foreign_rollback(t, first);
  EXPECT_TRUE(position(t).rolled_back);
  EXPECT_EQ(position(t).latest->epoch, 1);
  EXPECT_EQ(position(t).epoch_on_branch, 0);
  EXPECT_TRUE(fails_with(ErrorCode::conflict, "rolled back", [&] { checkpoint(t, t.mine(), 2); }));
  checkpoint(t, t.mine(), 2, position(t).rollback());
  EXPECT_FALSE(position(t).rolled_back);
}

TEST(Stream, IsFencedByAnyOtherRollbackThanTheOneThatItKnows) {
  SampleTable t;
  const std::int64_t first = checkpoint(t, t.mine(), 0);
  const std::int64_t second = checkpoint(t, t.mine(), 1);
  const std::int64_t third = checkpoint(t, t.mine(), 2);
  foreign_rollback(t, second);
  const std::optional<Rollback> known = position(t).rollback();
  foreign_rollback(t, first);
  EXPECT_TRUE(fails_with(ErrorCode::conflict, "rolled back", [&] { checkpoint(t, t.mine(), 3, known); }));
  foreign_rollback(t, third);
  EXPECT_TRUE(fails_with(ErrorCode::conflict, "restored", [&] { checkpoint(t, t.mine(), 3, known); }));
}

TEST(Stream, DoesNotGuessAfterARollbackIntoExpiredHistory) {
  for (const int version : {1, 2}) {
    // The metadata file before the expiry tells where the stream stands, until it leaves the log.
    SampleTable t(version, {{"write.metadata.previous-versions-max", "1"}});
    t.append(t.mine(), "one", {.stream_id = "s", .epoch = 1});
    t.append(t.mine(), "a");
    const std::int64_t kept = t.append(t.mine(), "b");
    sleep_ms(2);  // Version 1 orders snapshots by their time.
    t.append(t.mine(), "two", {.stream_id = "s", .epoch = 2});
    foreign_rollback(t, kept);
    foreign_expiry(t);
    EXPECT_EQ(position(t).epoch_on_branch, 1);
    t.edit(t.rival(), {update::SetProperties{{{"any", "change"}}}});
    EXPECT_EQ(position(t).epoch_at_most, 1);
    EXPECT_TRUE(fails_with(ErrorCode::conflict, "have expired",
                           [&] { t.append(t.mine(), "again", {.stream_id = "s", .epoch = 1}); }));
    EXPECT_NE(t.append(t.mine(), "two-again", {.stream_id = "s", .epoch = 2}), 0);
  }
}

}  // namespace
}  // namespace calve::commit
