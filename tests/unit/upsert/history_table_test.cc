// History tables, against a list of versions for each key and one event at a time.
// CALVE_SEEDS sets how many random runs there are; --gtest_filter='*/SEED' repeats one.

#include <arrow/array/array_base.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "base/system.h"
#include "base/text.h"
#include "columns/gather.h"
#include "data/read/table_reader.h"
#include "maintain/cleanup/expire.h"
#include "maintain/compaction/compact.h"
#include "table/row_changes.h"
#include "unit/upsert/upsert_table.h"

namespace calve::test {
namespace {

constexpr int from_column = column_count;
constexpr int to_column = column_count + 1;
/// A time in the tests is a number of hours after this instant, in the year 2223. So the clock is before all
/// of them, and `by_clock` stands for its times.
constexpr std::int64_t first_us = 8'000'000'000'000'000;
constexpr std::int64_t hour_us = 3'600'000'000;
constexpr std::int64_t by_clock = -1;

struct TimedEvent {
  Row row;
  Cell time;
  ChangeKind kind = ChangeKind::upsert;
  bool lacks_region = false;  ///< As a missing column.
  bool lacks_extras = false;  ///< As a TOAST placeholder.
};

struct RowVersion {
  Row row;
  Cell from;
  Cell to;
  Cell row_id;  ///< Once the table has shown it.
};

/// The plain model gives each merged row.
struct VersionModel {
  Model current;
  std::map<std::int64_t, std::vector<RowVersion>> versions;
  Cell removed_extras;

  void apply(TimedEvent event) {
    const std::int64_t key = *event.row[id];
    std::vector<RowVersion>& all = versions[key];
    const bool is_open = current.rows.contains(key);
    const Row before = is_open ? all.back().row : Row{};
    if (is_removal(event.kind)) removed_extras = before[extras];
    if (current.ordered && event.row[version] && event.row[version] < before[version]) return;
    if (event.lacks_region) event.row[region] = before[region];
    if (event.lacks_extras)
      event.row[extras] = event.kind == ChangeKind::move ? removed_extras : before[extras];
    current.apply({.row = event.row, .removes = is_removal(event.kind)});
    if (is_open && !is_removal(event.kind) && current.rows[key].row == before) return;
    Cell time = event.time.value_or(by_clock);
    if (!all.empty()) time = std::max({time, all.back().from, all.back().to});
    if (is_open) all.back().to = time;
    if (!is_removal(event.kind)) all.push_back({.row = current.rows[key].row, .from = time});
  }

  void truncate(Cell time) {
    while (!current.rows.empty())
      apply({.row = {current.rows.begin()->first}, .time = time, .kind = ChangeKind::remove});
  }

  template <typename Predicate>
  void erase_if(const Predicate& is_hit) {
    for (auto& [key, all] : versions) {
      std::erase_if(all, is_hit);
      if (all.empty() || all.back().to) current.rows.erase(key);
    }
  }
};

Column parse_column(const std::shared_ptr<arrow::DataType>& type, const std::vector<std::string>& values) {
  return columns::unwrap(arrow::json::ArrayFromJSONString(type, cat('[', join(values, ","), ']')));
}

Batch with_values(const Batch& rows, int column, const std::vector<std::string>& values) {
  const auto field = rows->schema()->field(column);
  return columns::unwrap(rows->SetColumn(column, field, parse_column(field->type(), values)));
}

Cell number_at(const arrow::RecordBatch& rows, int column, std::int64_t row) {
  const Value value = columns::value_at(*rows.column(column), row);
  return is_null(value) ? Cell() : std::get<std::int64_t>(value);
}

struct HistoryStream {
  explicit HistoryStream(int format_version = 2, const Properties& properties = {})
      : table(format_version, "", properties) {
    table.alter("ADD COLUMN _valid_from timestamptz");
    table.alter("ADD COLUMN _valid_to timestamptz");
  }

  [[nodiscard]] upsert::UpsertOptions options() {
    upsert::UpsertOptions all = model.current.options();
    const Schema schema = table.schema();
    all.history = {.valid_from = schema.fields[from_column].id, .valid_to = schema.fields[to_column].id};
    return all;
  }

  void start(upsert::UpsertOptions with, std::int64_t memory_bytes = 1 << 28) {
    Resources resources = table.resources;
    resources.memory_bytes = memory_bytes;
    upserter.reset();
    table.own.refresh();
    upserter.emplace(table.own, std::move(with), std::move(resources));
  }

  [[nodiscard]] static ChangeBatch to_changes(const Schema& schema, const std::vector<TimedEvent>& events) {
    std::vector<Row> rows;
    std::vector<std::string> times;
    std::string kinds;
    std::vector<std::int64_t> no_region;
    std::vector<std::int64_t> no_extras;
    for (const TimedEvent& event : events) {
      if (event.lacks_region) no_region.push_back(std::ssize(rows));
      if (event.lacks_extras) no_extras.push_back(std::ssize(rows));
      Row& row = rows.emplace_back(event.row);
      if (event.lacks_region) row[region].reset();
      if (event.lacks_extras) row[extras].reset();
      times.push_back(event.time ? cat(first_us + (*event.time * hour_us)) : "null");
      kinds += static_cast<char>(event.kind);
    }
    // What events hold in `_valid_to` must be ignored.
    const Batch batch =
        with_values(with_values(to_batch(schema, rows), from_column, times), to_column, times);
    return ChangeBatch::from_rows(
        batch, kinds,
        {{region + 1, Absence::missing, columns::mask_of(no_region, batch->num_rows())},
         {extras + 1, Absence::unavailable, columns::mask_of(no_extras, batch->num_rows())}});
  }

  WriteResult commit(const ChangeBatch& changes, bool truncates = false, std::int64_t batch_rows = 1 << 20) {
    if (!upserter) start(options());
    upsert::Checkpoint checkpoint{.events = {{.schema = std::make_shared<const Schema>(table.schema())}},
                                  .change = {.position = commit::StreamPosition{"versions", epoch++}},
                                  .truncates = truncates};
    if (truncated_at) checkpoint.truncated_at_us = first_us + (*truncated_at * hour_us);
    for (std::int64_t row = 0; row < changes.size(); row += batch_rows)
      checkpoint.events[0].batches.push_back(changes.slice(row, std::min(batch_rows, changes.size() - row)));
    upserter->stage(std::move(checkpoint));
    return upserter->commit();
  }

  WriteResult apply(const std::vector<TimedEvent>& events, bool truncates = false,
                    std::int64_t batch_rows = 1 << 20) {
    const WriteResult result = commit(to_changes(table.schema(), events), truncates, batch_rows);
    for (const TimedEvent& event : events) model.apply(event);
    if (truncates) model.truncate(truncated_at);
    return result;
  }

  /// In version 3 the last column is `_row_id`.
  [[nodiscard]] BatchStream scan() {
    Schema projection = table.schema();
    const plan::TableView view = table.other.view();
    if (view.metadata->format_version >= 3) projection.fields.push_back(reserved::row_id());
    return columns::read_in_turn(
        data::read_tasks(view, plan::plan_scan(view, view.metadata->head(), {}, table.resources), projection,
                         {}, table.resources));
  }

  [[nodiscard]] Cell time_at(const arrow::RecordBatch& rows, int column, std::int64_t row) const {
    const Cell time = number_at(rows, column, row);
    if (!time) return time;
    return *time >= started_ms * 1000 && *time <= now_ms() * 1000 ? by_clock : (*time - first_us) / hour_us;
  }

  /// The rows as `id note from to`, sorted, with `-` for null.
  [[nodiscard]] std::vector<std::string> intervals(int column = note) {
    std::vector<std::string> lines;
    const auto text = [](Cell cell) { return cell ? cat(*cell) : "-"; };
    BatchStream batches = scan();
    while (const Batch batch = batches()) {
      for (std::int64_t row = 0; row < batch->num_rows(); ++row) {
        lines.push_back(cat(text(number_at(*batch, id, row)), ' ',
                            columns::unwrap(batch->column(column)->GetScalar(row))->ToString(), ' ',
                            text(time_at(*batch, from_column, row)), ' ',
                            text(time_at(*batch, to_column, row))));
      }
    }
    std::ranges::sort(lines);
    return lines;
  }

  [[nodiscard]] static std::string describe(const arrow::RecordBatch& rows, std::int64_t row) {
    std::string text;
    for (const Column& column : rows.columns())
      text += columns::unwrap(column->GetScalar(row))->ToString() + ' ';
    std::erase(text, '\n');
    return text + '\n';
  }

  [[nodiscard]] std::string describe_versions(std::int64_t key) {
    std::string text;
    for (const RowVersion& one : model.versions[key]) {
      const TimedEvent event{.row = one.row, .time = one.from};
      text += describe(*to_changes(table.schema(), {event}).packed(), 0);
    }
    return text;
  }

  /// Compares all the versions and, in version 3, learns their row ids and compares those it knew.
  void expect_versions() {
    std::vector<Row> rows;
    std::vector<RowVersion*> wanted;
    std::map<std::tuple<Cell, Cell, Cell>, std::vector<std::int64_t>> unseen;
    for (auto& [key, all] : model.versions) {
      for (RowVersion& one : all) {
        unseen[{key, one.from, one.to}].push_back(std::ssize(rows));
        rows.push_back(one.row);
        wanted.push_back(&one);
      }
    }
    const Batch expected = to_batch(table.schema(), rows);
    std::size_t found = 0;
    BatchStream batches = scan();
    while (const Batch batch = batches()) {
      for (std::int64_t row = 0; row < batch->num_rows(); ++row, ++found) {
        const Cell row_id = batch->num_columns() > expected->num_columns()
                                ? number_at(*batch, expected->num_columns(), row)
                                : Cell();
        std::vector<std::int64_t>& candidates = unseen[{
            number_at(*batch, id, row), time_at(*batch, from_column, row), time_at(*batch, to_column, row)}];
        std::ranges::stable_partition(candidates,
                                      [&](std::int64_t i) { return wanted[i]->row_id.has_value(); });
        const auto same = std::ranges::find_if(candidates, [&](std::int64_t i) {
          bool is_same = !wanted[i]->row_id || wanted[i]->row_id == row_id;
          for (int column = 0; is_same && column < column_count; ++column)
            is_same = batch->column(column)->RangeEquals(row, row + 1, i, expected->column(column));
          return is_same;
        });
        ASSERT_TRUE(same != candidates.end()) << "unexpected or doubled:\n"
                                              << describe(*batch, row) << "the key's versions should be:\n"
                                              << describe_versions(*number_at(*batch, id, row));
        wanted[*same]->row_id = row_id;
        candidates.erase(same);
      }
    }
    ASSERT_EQ(found, rows.size());
  }

  const std::int64_t started_ms = now_ms();
  UpsertTable table;
  VersionModel model;
  std::int64_t epoch = 0;
  Cell truncated_at;  ///< The source's time of truncations.
  std::optional<upsert::Upserter> upserter;
};

using Lines = std::vector<std::string>;

TimedEvent put(std::int64_t key, std::int64_t value, Cell time) {
  TimedEvent event{.row = {key, key % 3}, .time = time};
  event.row[version] = value;
  return event;
}

TimedEvent drop(std::int64_t key, Cell time) {
  return {.row = {key, key % 3}, .time = time, .kind = ChangeKind::remove};
}

TEST(HistoryTable, KeepsEveryVersionOfOneCheckpoint) {
  HistoryStream stream;
  stream.apply(
      {put(1, 10, 1), put(1, 11, 2), put(1, 12, 2), put(2, 20, 3), drop(2, 4), drop(3, 5), put(1, 13, 0)});
  EXPECT_EQ(stream.intervals(version), (Lines{"1 10 1 2", "1 11 2 2", "1 12 2 2", "1 13 2 -", "2 20 3 4"}));
}

TEST(HistoryTable, AnEventThatChangesNoValueWritesNothing) {
  HistoryStream stream;
  stream.apply({put(1, 10, 1), put(1, 10, 1)});
  EXPECT_EQ(stream.apply({put(1, 10, 1), put(1, 10, 7), put(1, 10, {})}).bytes_written, 0);
  stream.apply({drop(1, 8), drop(1, 9), put(1, 10, 9)});
  EXPECT_EQ(stream.intervals(version), (Lines{"1 10 1 8", "1 10 9 -"}));
}

TEST(HistoryTable, AKeyThatComesBackStartsAfterItsDelete) {
  for (const char* metrics : {"full", "none"}) {
    HistoryStream stream(2, {{"write.metadata.metrics.default", metrics}});
    stream.apply({put(1, 10, 5), drop(1, 9)});
    stream.upserter.reset();
    stream.apply({put(1, 11, 5), put(2, 20, 5)});
    EXPECT_EQ(stream.intervals(version), (Lines{"1 10 5 9", "1 11 9 -", "2 20 5 -"}));
  }
}

TEST(HistoryTable, AKeyStartsAfterTheVersionsThatARivalCommitsMeanwhile) {
  HistoryStream stream;
  stream.apply({put(2, 20, 1)});
  stream.table.catalog->next_commit(Fault::none, [&] {
    upsert::Upserter rival(stream.table.other, stream.options(), stream.table.resources);
    const auto schema = std::make_shared<const Schema>(stream.table.schema());
    rival.stage({.events = {{schema, {HistoryStream::to_changes(*schema, {put(1, 10, 5), drop(1, 9)})}}}});
    rival.commit();
  });
  stream.apply({put(1, 11, 6)});
  EXPECT_EQ(stream.intervals(version), (Lines{"1 10 5 9", "1 11 9 -", "2 20 1 -"}));
}

TEST(HistoryTable, TheClockTimesATruncationAndAnEventWithoutATime) {
  HistoryStream stream;
  constexpr std::int64_t past = -2'000'000;
  stream.apply({put(1, 10, past), put(2, 20, past), put(2, 21, {})});
  stream.apply({put(3, 30, past)}, true);
  EXPECT_EQ(stream.intervals(version),
            (Lines{"1 10 -2000000 -1", "2 20 -2000000 -1", "2 21 -1 -1", "3 30 -2000000 -1"}));
}

TEST(HistoryTable, ATruncationClosesEveryVersionAtTheSourcesTime) {
  HistoryStream stream;
  stream.apply({put(1, 10, 1), put(2, 20, 1), drop(2, 2), put(4, 40, 6)});
  stream.truncated_at = 5;
  stream.apply({put(3, 30, 3)}, true);
  stream.apply({put(1, 11, 7)});
  EXPECT_EQ(stream.intervals(version), (Lines{"1 10 1 5", "1 11 7 -", "2 20 1 2", "3 30 3 5", "4 40 6 6"}));
}

TEST(HistoryTable, RefusesAnUpsertThatWouldDeleteItsVersions) {
  HistoryStream stream;
  stream.apply({put(1, 10, 1), put(1, 11, 2)});
  upsert::UpsertOptions plain = stream.options();
  plain.history.reset();
  EXPECT_REFUSED(stream.start(plain), "this is a history table");
  plain = {};
  EXPECT_REFUSED(stream.start(plain), "this is a history table");
  stream.table.alter("SET TBLPROPERTIES ('calve.history-table' = '2')");
  EXPECT_REFUSED(stream.start(stream.options()), "upgrade Calve");
  stream.table.alter("UNSET TBLPROPERTIES ('calve.history-table')");
  stream.start(plain);
}

TEST(HistoryTable, StopsAnUpsertThatStartedBeforeTheTableKeptHistory) {
  for (const bool is_staged_before : {false, true}) {
    HistoryStream stream;
    upsert::Upserter plain(stream.table.other, stream.model.current.options(), stream.table.resources);
    const auto stage = [&] { plain.stage(stream.table.checkpoint({{.row = put(1, 12, {}).row}})); };
    if (is_staged_before) stage();
    stream.apply({put(1, 10, 1), put(1, 11, 2)});
    EXPECT_REFUSED(is_staged_before ? static_cast<void>(plain.commit()) : stage(), "this is a history table");
    EXPECT_EQ(stream.intervals(version), (Lines{"1 10 1 2", "1 11 2 -"}));
  }
}

TEST(HistoryTable, ManyEventsForALargeRowAreMergedInPartsThatFitInMemory) {
  constexpr std::int64_t value_bytes = 100'000;
  constexpr std::int64_t versions = 200;
  constexpr std::int64_t memory_bytes = 64 << 20;
  HistoryStream stream;
  upsert::UpsertOptions options = stream.options();
  std::atomic<std::int64_t> largest_merge_bytes = 0;
  options.enrichments.push_back({.compute = [&](const Schema&, const Batch& rows) {
    largest_merge_bytes = std::max(largest_merge_bytes.load(), columns::used_bytes(*rows));
    return std::vector<Column>();
  }});
  stream.start(options, memory_bytes);

  std::vector<TimedEvent> events;
  Lines expected;
  for (std::int64_t i = 0; i < versions; ++i) {
    events.emplace_back(put(1, i, i)).lacks_region = i > 0;
    expected.push_back(cat("1 ", i, ' ', i, ' ', i + 1 < versions ? cat(i + 1) : "-"));
  }
  std::ranges::sort(expected);
  const std::string value(value_bytes, 'x');
  std::vector<std::string> regions(versions, "null");
  regions[0] = cat('"', value, '"');
  const ChangeBatch changes = HistoryStream::to_changes(stream.table.schema(), events);
  stream.commit(ChangeBatch::from_packed(with_values(changes.packed(), region, regions)));

  EXPECT_LT(largest_merge_bytes, memory_bytes / 32);
  EXPECT_EQ(stream.intervals(version), expected);
  for (const std::string& line : stream.intervals(region)) ASSERT_TRUE(line.contains(value));
}

TEST(HistoryTable, ClosesTheDuplicatesOfAnotherEngineAndRemovesNone) {
  HistoryStream stream;
  stream.apply({put(1, 10, 5)});
  stream.table.append({put(1, 11, {}).row, put(2, 20, {}).row});
  stream.table.append({put(2, 21, {}).row});
  stream.apply({put(1, 12, 7), put(2, 22, 8)});
  EXPECT_EQ(stream.intervals(version),
            (Lines{"1 10 5 7", "1 11 - 5", "1 12 7 -", "2 20 - 8", "2 21 - 8", "2 22 8 -"}));
}

TEST(HistoryTable, EachVersionKeepsTheStructMembersThatItsEventLacks) {
  HistoryStream stream;
  stream.table.alter("ADD COLUMN place struct<x: int, y: int>");
  const Schema schema = stream.table.schema();
  constexpr int place = to_column + 1;
  const Batch rows = HistoryStream::to_changes(
                         schema, {put(1, 0, 1), put(1, 0, 2), put(1, 0, 3), put(1, 0, 4), put(2, 0, 5)})
                         .packed();
  const Batch filled = with_values(rows, place, {"[1,7]", "[2,null]", "[3,8]", "[4,null]", "[5,null]"});
  std::vector<Column> cells = filled->columns();
  cells.resize(schema.fields.size());
  const std::array<std::int64_t, 3> lacking{1, 3, 4};
  stream.commit(ChangeBatch::from_rows(
      arrow::RecordBatch::Make(columns::to_arrow(schema), 5, cells), {},
      {{schema.fields[place].type.fields[1].id, Absence::missing, columns::mask_of(lacking, 5)}}));
  EXPECT_EQ(stream.intervals(place),
            (Lines{"1 {x:int32 = 1, y:int32 = 7} 1 2", "1 {x:int32 = 2, y:int32 = 7} 2 3",
                   "1 {x:int32 = 3, y:int32 = 8} 3 4", "1 {x:int32 = 4, y:int32 = 8} 4 -",
                   "2 {x:int32 = 5, y:int32 = null} 5 -"}));
}

TEST(HistoryTable, RefusesAVersionWhoseLargeValueIsUnknown) {
  HistoryStream stream;
  TimedEvent partial = put(1, 10, 1);
  partial.lacks_extras = true;
  EXPECT_REFUSED(stream.apply({partial, put(1, 11, 2)}), "extras");
  EXPECT_EQ(stream.intervals(), Lines{});
}

TEST(HistoryTable, ReadsNoFileBackWhileTimesAscend) {
  HistoryStream stream(3);
  stream.apply({put(1, 10, 1), put(1, 11, 2), put(2, 20, 2)});
  std::atomic<int> opened = 0;
  stream.table.storage->before = [&](std::string_view action, std::string_view path) {
    opened += static_cast<int>(action == "open" && path.contains("/data/"));
  };
  stream.apply({drop(1, 3), put(3, 30, 3)});
  stream.apply({put(1, 12, 4), put(2, 21, 4)});
  stream.table.storage->before = {};
  EXPECT_EQ(opened, 0);
  stream.expect_versions();
}

TEST(HistoryTable, RefusesWhatCannotWork) {
  HistoryStream stream;
  const auto start_with = [&](const auto& change) {
    upsert::UpsertOptions options = stream.options();
    change(options);
    stream.start(std::move(options));
  };
  using Options = upsert::UpsertOptions;
  EXPECT_REFUSED(start_with([](Options& o) { o.key.clear(); }), "history needs a key");
  EXPECT_REFUSED(start_with([](Options& o) { o.soft_delete = gone + 1; }), "remove 'soft-delete'");
  EXPECT_REFUSED(start_with([](Options& o) { o.history->valid_to = origin + 1; }),
                 "must be a timestamp, not date");
  EXPECT_REFUSED(start_with([](Options& o) { o.history->valid_to = 999; }), "is no longer in the table");
  EXPECT_REFUSED(start_with([](Options& o) { o.key.push_back(o.history->valid_from); }), "and be in the key");
  EXPECT_REFUSED(start_with([](Options& o) { o.order_by = o.history->valid_from; }),
                 "and be the order-by column");

  TableMetadata metadata = *stream.table.other.view().metadata;
  const Options options = stream.options();
  Schema& schema = *std::ranges::find(metadata.schemas, metadata.current_schema_id, &Schema::id);
  schema.fields[to_column].required = true;
  EXPECT_REFUSED(upsert::bind_rules(options, metadata), "is null in a current version");
  schema.fields[to_column].type = primitive(TypeId::timestamp_ns);
  EXPECT_REFUSED(upsert::bind_rules(options, metadata), "must have one type");
  schema.identifier_field_ids = {id + 1};
  EXPECT_REFUSED(upsert::bind_rules(options, metadata), "has identifier fields");
}

/// Events, restarts and other engines' commits, all from one seed.
class RandomVersions {
 public:
  explicit RandomVersions(int seed) : random_(seed), stream_(2 + (seed % 2), properties()) {
    constexpr std::array partitions{"",      "zone", "day(_valid_to)", "day(_valid_from)", "bucket(3, id)",
                                    "region"};
    if (const std::string field = partitions[(seed / 2) % partitions.size()]; !field.empty())
      stream_.table.alter("ADD PARTITION FIELD " + field);
    stream_.model.current.ordered = chance(2);
    append_new_keys();
    restart();
  }

  void run_checkpoint() {
    stream_.model.current.dimension += static_cast<int>(chance(5));
    if (chance(4)) restart();
    if (chance(2)) disturb();
    const bool has_rival = chance(3);
    if (has_rival) stream_.table.catalog->next_commit(Fault::none, [&] { disturb(true); });
    const std::vector<TimedEvent> events = random_events(has_rival);
    const bool truncates = !has_rival && chance(8);
    log += cat("checkpoint of ", events.size(), has_rival ? " with a rival" : "",
               truncates ? " truncates\n" : "\n");
    stream_.truncated_at = chance(3) ? Cell() : below(hour_ + 2);
    stream_.apply(events, truncates, 1 + below(40));
    if (chance(3)) stream_.upserter->idle();
    if (chance(6)) stream_.upserter->finish();
    stream_.expect_versions();
  }

  void end() {
    stream_.upserter.reset();
    EXPECT_EQ(stream_.table.stray_data_files(), Lines{});
  }

  std::string log;

 private:
  static constexpr std::int64_t keys = 60;

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  bool chance(int one_in) { return below(one_in) == 0; }

  Properties properties() {
    const std::string mode = chance(3) ? "copy-on-write" : "merge-on-read";
    return {{"write.delete.mode", mode},
            {"write.update.mode", mode},
            {"write.delete.granularity", chance(4) ? "partition" : "file"},
            {"write.metadata.metrics.default", chance(4) ? "none" : "full"}};
  }

  /// Different cells stand for different values, since the model compares cells.
  Row random_row(std::int64_t key) {
    Row row{key, key % 3};
    const int null_odds = chance(3) ? 1 : 3;
    for (int i = region; i < column_count; ++i) {
      if (!chance(null_odds)) row[i] = 1 + below(i == version ? 9 : 2);
    }
    return row;
  }

  /// A rival may delete the row that has an event's large value, so with one no such value is left out.
  std::vector<TimedEvent> random_events(bool has_rival) {
    VersionModel ahead = stream_.model;
    std::vector<TimedEvent> events;
    const auto add = [&](const TimedEvent& event) { ahead.apply(events.emplace_back(event)); };
    for (std::int64_t count = chance(4) ? below(3) : below(150); count > 0; --count) {
      hour_ += static_cast<int>(chance(8));
      const std::int64_t key = chance(3) ? below(3) : below(keys);
      TimedEvent event{.row = random_row(key), .time = chance(4) ? below(hour_ + 1) : hour_};
      if (chance(30)) event.time.reset();
      event.lacks_region = chance(3);
      event.lacks_extras = !has_rival && ahead.current.rows.contains(key) && chance(3);
      if (chance(6)) {
        event.kind = ChangeKind::remove;
      } else if (const std::int64_t other = below(keys);
                 event.lacks_extras && !ahead.current.rows.contains(other) && chance(2)) {
        add(drop(key, event.time));
        event.row = random_row(other);
        event.kind = ChangeKind::move;
        event.lacks_region = false;
      }
      add(event);
      if (event.kind != ChangeKind::move && chance(5)) add(event);
    }
    return events;
  }

  void restart() {
    upsert::UpsertOptions options = stream_.options();
    options.copy_on_write = chance(4);
    options.distribution = static_cast<upsert::Distribution>(below(3));
    options.writers = 2;
    options.cache_bytes = std::array{0, 20'000, 1 << 30}[below(3)];
    options.maintenance = {.compact = chance(2), .min_input_files = 2};
    // The smaller budgets spill the index, and cut checkpoints into chunks.
    const std::int64_t memory_bytes = std::array{2'000, 100'000, 1 << 28}[below(3)];
    log += cat("start with ", memory_bytes, " bytes, cache ", options.cache_bytes, "\n");
    stream_.start(std::move(options), memory_bytes);
  }

  /// Rows of an engine that knows nothing of history, so they have no start.
  void append_new_keys() {
    std::vector<Row> rows;
    for (std::int64_t key = below(9); key < keys; key += 1 + below(9)) {
      if (!stream_.model.versions[key].empty()) continue;
      stream_.model.current.add_duplicate(rows.emplace_back(random_row(key)));
      stream_.model.versions[key].push_back({.row = rows.back()});
    }
    if (!rows.empty()) stream_.table.append(rows);
  }

  /// A checkpoint that races with it may or may not start a returning key after the versions that it deletes.
  /// Both are right, so then it spares the keys that have no current version.
  void delete_closed_versions(std::int64_t rest, bool races) {
    const auto is_spared = [&](std::int64_t key) {
      return races && !stream_.model.current.rows.contains(key);
    };
    std::string filter = cat("id % 3 = ", rest, " AND _valid_to IS NOT NULL");
    for (std::int64_t key = rest; key < keys; key += 3) {
      if (is_spared(key)) filter += cat(" AND id <> ", key);
    }
    table::delete_where(stream_.table.other, filter, {}, stream_.table.resources);
    stream_.model.erase_if([&](const RowVersion& one) {
      return one.to && *one.row[id] % 3 == rest && !is_spared(*one.row[id]);
    });
  }

  void disturb(bool races = false) {
    UpsertTable& table = stream_.table;
    table.other.refresh();
    const std::int64_t kind = below(7);
    const std::int64_t rest = below(3);
    log += cat("another engine: ", kind, "\n");
    const auto is_hit = [&](const RowVersion& one) { return *one.row[id] % 3 == rest; };
    if (kind == 0) {
      append_new_keys();
    } else if (kind == 1) {
      table::delete_where(table.other, cat("id % 3 = ", rest, " AND _valid_to IS NULL"), {}, table.resources);
      stream_.model.erase_if([&](const RowVersion& one) { return is_hit(one) && !one.to; });
    } else if (kind == 2) {
      delete_closed_versions(rest, races);
    } else if (kind == 3) {
      table::update(table.other, {"region = NULL"}, cat("id % 3 = ", rest), {}, table.resources);
      for (auto& [key, all] : stream_.model.versions) {
        for (RowVersion& one : all) {
          if (is_hit(one)) one.row[region].reset();
          if (!one.to) stream_.model.current.rows[key].row = one.row;
        }
      }
    } else if (kind == 4) {
      table.delete_by_equality({Row{rest}, Row{rest + 20}});
      stream_.model.erase_if(
          [&](const RowVersion& one) { return one.row[id] == rest || one.row[id] == rest + 20; });
    } else {
      maintain::compact(table.other, {.rewrite_all = true}, table.resources);
      if (kind == 5) maintain::expire(table.other, {.older_than_ms = now_ms() + 1000}, table.resources);
    }
  }

  std::mt19937_64 random_;
  HistoryStream stream_;
  std::int64_t hour_ = 0;
};

class HistoryTableSeeds : public ::testing::TestWithParam<int> {};

TEST_P(HistoryTableSeeds, GivesWhatOneEventAtATimeGives) {
  RandomVersions run(GetParam());
  for (int checkpoint = 0; checkpoint < 10 && !HasFailure(); ++checkpoint) run.run_checkpoint();
  run.end();
  EXPECT_FALSE(HasFailure()) << run.log;
}

int history_table_seeds() {
  const char* count = std::getenv("CALVE_SEEDS");
  return count != nullptr ? std::stoi(count) : 12;
}

INSTANTIATE_TEST_SUITE_P(Seeds, HistoryTableSeeds, ::testing::Range(0, history_table_seeds()));

}  // namespace
}  // namespace calve::test
