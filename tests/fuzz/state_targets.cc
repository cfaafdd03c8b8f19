#include "base/compression.h"
#include "base/error.h"
#include "base/text.h"
#include "codec/json.h"
#include "commit/stream_position.h"
#include "fuzz/one_file.h"
#include "fuzz/targets.h"
#include "maintain/cleanup/pending_deletes.h"
#include "pipeline/routes/roster.h"
#include "source/database/progress.h"
#include "source/files/position.h"
#include "source/kafka/position.h"
#include "source/mysql/position.h"
#include "source/postgres/messages.h"
#include "table/tasks/protocol.h"

namespace calve::fuzz {
namespace {

plan::TableView view_of(TableMetadata table, std::string_view file, std::string name = "file") {
  return {.metadata = std::make_shared<const TableMetadata>(std::move(table)),
          .storage = std::make_shared<OneFile>(file, std::move(name)),
          .cache = plan::make_manifest_cache()};
}

void parse_stream_position(std::string_view text) {
  TableMetadata table = sample_table();
  table.properties["calve.stream.p@main"] = text;
  std::ignore = commit::find_position(view_of(std::move(table), ""), "main", "p");
}

void parse_file_position(std::string_view text) {
  const auto position = source::files::decode_file_position(text);
  require(source::files::decode_file_position(encode(position)) == position,
          "a position survives being written");
}

void parse_feed_state(std::string_view text) {
  std::ignore = source::decode_feed_state(text, source::mysql::read_old_position);
}

void parse_postgres_message(std::string_view bytes) {
  const source::postgres::Message message = source::postgres::parse_message(bytes);
  std::vector<source::postgres::Cell> before;
  std::vector<source::postgres::Cell> after;
  if (const auto* event = std::get_if<source::postgres::RowEvent>(&message)) event->split(before, after);
}

void parse_postgres_row(std::string_view line) {
  source::postgres::Table table;
  for (const Type& type : {decimal_type(38, 2), primitive(TypeId::timestamptz),
                           list_type(primitive(TypeId::date)), primitive(TypeId::uuid)})
    table.columns.push_back(
        {.number = static_cast<int>(table.columns.size()) + 1, .name = to_string(type), .type = type});
  std::string scratch;
  std::vector<source::postgres::Cell> cells;
  source::postgres::split_copied_row(line, scratch, cells);
  source::postgres::RowBuilder rows(std::make_shared<Schema>(table.schema()));
  rows.add(cells, ChangeKind::upsert);
  require(rows.finish().rows.size() == 1, "a line is a row");
}

void parse_roster(std::string_view json) {
  const std::string text = encode(pipeline::decode_roster(to_base64(compress(Compression::zstd, json))));
  require(encode(pipeline::decode_roster(text)) == text, "a roster survives being written");
}

void parse_pending_deletes(std::string_view json) {
  const std::string name = cat("1000.1.", sample_table().uuid, ".900_a.json");
  const auto pending = maintain::all_pending_deletes(view_of(sample_table(), json, name));
  require(pending.records.size() == 1, "the record is found");
}

const table::TaskPlan& sample_plan() {
  static const table::TaskPlan plan{
      .table_uuid = sample_table().uuid,
      .files = data::make_write_plan(sample_table()),
      .options = {.mode = WriteMode::upsert, .key = {"id"}, .merge = {{"n", "sum"}}},
      .table = table::metadata_for_tasks(sample_table(), sample_table().head())};
  return plan;
}

std::string sample_file_tasks() {
  codec::JsonWriter json;
  table::write_file_tasks(json, {{sample_file(), {std::make_shared<ContentFile>(sample_file())}}});
  return json.finish();
}

}  // namespace

std::vector<Target> state_targets() {
  const source::files::FilePosition position{
      {1, 2}, {{"a.csv", 0, 9, 1000, 7, true}, {"b/c.csv", 1, 9, 2000, 8}}, {{1, 5}}, 9};
  return {
      {"stream-position", parse_stream_position, {"1;3;7;1;1000;held;state", "1;3;8;2;1000;?2;"}},
      {"file-position", parse_file_position, {encode(position)}},
      {"file-cursor",
       ignoring_result(source::files::decode_file_cursor),
       {encode(position.cursor), encode(position.cursor, position.order)}},
      {"kafka-position",
       [](std::string_view text) { std::ignore = source::kafka::decode_kafka_position(text); },
       {R"(kafka:1:{"topics":{"t":{"id":"x","offsets":[1,1]}}})",
        R"(kafka:2:{"topics":{"t":{"id":"x","offsets":[1,0],"unread-since":1700000000000,)"
        R"("bookmarks":[[1,0,2702726560],[0,0,-1]]}},"tables":{"s.d.t":{"topic":"t","read":true}}})"}},
      {"mysql-position",
       [](std::string_view text) { std::ignore = encode_position(source::mysql::decode_position(text)); },
       {"mysql:1:3e11fa47-71ca-11e1-9e33-c80aa9429562:1-3;d.t;a/0/0,b/10/0;1;0;3432;",
        "mysql:3:d.t;a/0/0;0;0;0;;;1;f%2Fk/d/t/d/p/120/a//x/b/latin1_bin/y,g/d/p/e/q/101/x//z",
        "mysql:2:d.t;a+b/11/0;1;0;1;a+b/desc/7;"
        "latin1,a+b/enum%28%27x%27%2C%27it%27%27s%27%29+charset+ascii+primary,gone/;32"}},
      {"feed-state",
       parse_feed_state,
       {R"(feed:1:{"position":"mysql:1:;d.t;a/0/0;0;0"})",
        encode(source::FeedState{{1, ","},
                                 {{"d.t", {"x", std::make_shared<Schema>(sample_table().schema())}}}})}},
      {"log-position", ignoring_result(source::decode_log_position), {encode(source::LogPosition{1, ","})}},
      {"postgres-copy-state",
       ignoring_result(source::postgres::decode_copy_state),
       {R"(postgres:1:{"name":"s.t","oid":7,"columns":[{"number":1,"name":"a","oid":1007,"modifier":-1,)"
        R"("type":"list<int>"}],"key":[0],"published":0,"full":false,"last-number":1,"files":["7:7:"],"labels":[],)"
        R"("membership":"p:1.2","counters":"","last-key":["1"],"fetches-until":0})"}},
      {"postgres-position",
       ignoring_result(source::postgres::decode_wal_position),
       {"wal:1:7456:1:23068672"}},
      {"postgres-message",
       parse_postgres_message,
       {'w' + std::string(24, '0') + *from_hex("55000000074b00026e74000000013a4e00027574000000013b"),
        'w' + std::string(24, '0') + *from_hex("5200000007730074006400010161000000001700000000")}},
      {"postgres-row",
       parse_postgres_row,
       {"-0.50\t0044-03-15 12:00:00.5+00 BC\t{\"2026-01-31\",NULL,infinity}\t\\N\n"}},
      {"routed-state",
       ignoring_result(pipeline::decode_routed_state),
       {encode(pipeline::RoutedState{"db.t", 7, 1, 9, {"id"}, {{"a", "kafka:2:{}"}}, "AAAA"})}},
      {"routed-cursor",
       ignoring_result(pipeline::decode_routed_cursor),
       {encode(pipeline::RoutedCursor{1, "files:1:2:0"})}},
      {"roster",
       parse_roster,
       {R"({"routes":[{"from":["a*"],"except":["ab"],"table":"db.{table}"}],"streams":[["s.a","t","s","a"]],)"
        R"("tables":[{"table":"db.a","commit":7,"at":1,"behind":{"s.a":-1},"dropped":{"s.b":0}}],"states":["x","y"]})"}},
      {"pending-deletes",
       parse_pending_deletes,
       {R"({"version":1,"manifest-lists":["file:///t/l","file:///t/m"]})"}},
      {"task-plan", ignoring_result(table::decode_plan), {table::encode_plan(sample_plan())}},
      {"task-message",
       [](std::string_view json) {
         std::ignore = table::files_in_messages(sample_plan(), {std::string(json)});
       },
       {table::begin_message(sample_plan().files.write_id, {sample_file()}).end_object().finish()}},
      {"file-tasks",
       [](std::string_view json) { std::ignore = table::read_file_tasks(codec::JsonDocument(json).root()); },
       {sample_file_tasks()}},
  };
}

}  // namespace calve::fuzz
