#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <gtest/gtest.h>

#include "base/compression.h"
#include "base/text.h"
#include "input/mysql/address.h"
#include "input/mysql/binlog.h"
#include "input/mysql/byte_reader.h"
#include "input/mysql/position.h"
#include "support/damage.h"

namespace calve::input::mysql {
namespace {

// What MySQL 9.6 logged, without checksums, for:
//   CREATE TABLE d.t (id INT PRIMARY KEY, u BIGINT UNSIGNED, price DECIMAL(12, 3),
//     name VARCHAR(9) CHARACTER SET utf16, size ENUM('s', 'l'), tags SET('x', 'y'), at DATETIME(3),
//     span TIME(2), doc JSON, v VECTOR(1)), before the log starts
//   INSERT of one row
//   UPDATE t SET id = 2, compressed and with a tagged GTID
//   TRUNCATE t
constexpr std::string_view log_hex =
    "183c2e6b0f010000007b0000007f00000001000400392e362e3000000000000000000000000000000000000000000000000000"
    "00000000000000000000000000000000000000000000000013000d0008000000000400040000006300041a0800000000000002"
    "0000000a0a0a2a2a001234000a28000000e80b1469183c2e6b21010000004b0000000d01000000000015c706dd004511f2bb9c"
    "02fc0000000106000000000000000200000000000000000100000000000000727c823c726306fcc701e8610100183c2e6b0201"
    "0000004c0000005901000008000a0000000000000001000025000000000000012000a04500000000060373746404ff00ff00e0"
    "00050653595354454d12ff006400424547494e183c2e6b130100000087000000e0010000000055000000000001000164000174"
    "000a0308f60ffefe1213f5f20c0c032400f701f80103020404fe030101400302363f0d01010428026964017505707269636504"
    "6e616d650473697a650474616773026174047370616e03646f6301760a01e0050502017801790605020173016c0801000c02ff"
    "c0183c2e6b1e010000008e0000006e0200000000550000000000110002000affff000001000000ffffffffffffffff7ffffff3"
    "fe0b0600e9d83ddcb0020399b8fec78509c47fef7cce3a00000000010039000b000100020c006105002d000501000b13000c1b"
    "000f1d000f230000000000000004400178f604030281320a080000000000feb8190400000000000040183c2e6b10010000001b"
    "0000008902000000001200000000000000183c2e6b2a010000004a000000d30200000000026e000000022a1d030c7503008a22"
    "c903ed02710204f103000000020404060674616708040a080c7f3b81823c72630610950612430f0b183c2e6b28010000005b01"
    "00002e04000000000201000303fced010103fc3a010028b52ffd60ed0085090046913e373091d21880c92b59424f4b0c8e3465"
    "48894a551056a9525911c853ac5f300d2850e8a1e39973efd2a059ac35d7b3748b94e4b5646f29532c0035003100312d6e83ba"
    "a7eb189780542352e8a282c234b1f7fc70863d9fd203bfb8319d7ca02bbcbead6df1ebaa46a45071d5b13e0976fb6574a04485"
    "a43e89dae85612754a75b0320ff552bb205501241c3696546328e546ad519a1322c7c5cc803e61e8092e150ec94af832898be2"
    "12d1f2f2a613cacce9faf5e79c737b17080d52e672aba6a19f6eb601d1966e96c174fbd0138717ffff802860bfb42478856b5b"
    "c3c846196b6949fe089e0b3c8bb8419d359be1ac9bdbf5ce0f0fc12202131600a004e2023608280e49b38836332a4545cea948"
    "5cac2d41052d60e72a8c1d601b8e5a9d51b858b38acf121a5c0d06198017183c2e6b2101000000490000007704000000000115"
    "c706dd004511f2bb9c02fc00000001070000000000000002020000000000000003000000000000008085833c7263069be86101"
    "00183c2e6b020100000052000000c904000000000a0000000000000001000026000000000000012000a0450000000006037374"
    "6404ff00ff00e00011170000000000000012ff0064007472756e636174652074";

CharsetPtr find_charset(std::uint64_t id) {
  return std::make_shared<const Charset>(id == 54 ? "utf16" : id == 63 ? "binary" : "utf8mb4");
}

struct Decoded {
  std::vector<Transaction> transactions;
  std::vector<data::Batch> batches;
};

std::vector<std::string> events_of(std::string_view log) {
  std::vector<std::string> events;
  for (ByteReader in(log); !in.at_end();) {
    const std::uint64_t size = little_endian(ByteReader(in.rest()).take(13).substr(9));
    events.emplace_back(in.take(std::max<std::uint64_t>(size, 1)));
  }
  return events;
}

Decoded decode(const std::string& log) {
  Decoded decoded;
  BinlogDecoder decoder({"d", "t"}, find_charset);
  for (const std::string& event : events_of(log)) {
    const std::optional<Transaction> transaction = decoder.read(event);
    if (!transaction) continue;
    decoded.transactions.push_back(*transaction);
    for (const LoggedRows& change : transaction->rows) {
      Rows rows(change.table, {}, [](std::string_view) {});
      rows.add_logged(change.change, change.images);
      if (data::Batch batch = rows.finish()) decoded.batches.push_back(std::move(batch));
    }
  }
  return decoded;
}

TEST(MysqlBinlog, GivesRowsWithoutAServer) {
  const Decoded decoded = decode(*from_hex(log_hex));
  ASSERT_EQ(decoded.transactions.size(), 3);
  EXPECT_TRUE(to_string(decoded.transactions[1].gtid).ends_with(":tag:1"));
  EXPECT_TRUE(decoded.transactions[2].effect.truncates);
  ASSERT_EQ(decoded.batches.size(), 2);
  const arrow::RecordBatch& update = *decoded.batches[1];
  const auto at = [&](int column, int row) { return data::value_at(*update.column(column), row); };
  ASSERT_EQ(update.num_rows(), 2);
  EXPECT_TRUE(at(0, 0) == Value(std::int64_t{1}) && at(0, 1) == Value(std::int64_t{2}));
  EXPECT_EQ(update.columns().back()->data()->GetValues<EventKind>(1)[0], EventKind::remove);
  EXPECT_TRUE(at(1, 1) == Value(Int128{UINT64_MAX}));
  EXPECT_TRUE(at(2, 1) == Value(Int128{-12'500}));
  EXPECT_EQ(std::get<std::string>(at(3, 1)), "é💰");
  EXPECT_EQ(std::get<std::string>(at(4, 1)), "l");
  EXPECT_EQ(std::get<std::string>(at(5, 1)), "x,y");
  EXPECT_EQ(format_date_time(std::get<std::int64_t>(at(6, 1)), micros_per_second), "2026-01-31T12:30:05.250");
  EXPECT_EQ(std::get<std::string>(at(7, 1)), "-01:02:03.50");
  EXPECT_EQ(std::get<std::string>(at(8, 1)), R"({"a": [1, 2.5, "x", 1.50, "2026-01-31"]})");
}

TEST(MysqlBinlog, LeavesOutRowsThatWereRolledBack) {
  const std::vector<std::string> events = events_of(*from_hex(log_hex));
  const auto query = [&](std::string_view text) {
    std::string event = cat(events[2].substr(0, events[2].rfind("BEGIN")), text);
    event[9] = static_cast<char>(event.size());
    return event;
  };
  const std::string insert = events[3] + events[4];
  const std::string start = cat(events[0], events[1], events[2], insert, query("SAVEPOINT `s`"), insert);
  EXPECT_EQ(decode(start + query("COMMIT")).batches.size(), 2);
  EXPECT_EQ(decode(start + query("ROLLBACK TO `S`") + query("COMMIT")).batches.size(), 1);
  EXPECT_EQ(decode(start + query("ROLLBACK")).batches.size(), 0);
}

TEST(MysqlBinlog, SurvivesDamage) {
  const int refusals = test::count_refusals(*from_hex(log_hex), 1, [](const std::string& log) {
    for (const data::Batch& batch : decode(log).batches) {
      for (const data::Column& column : batch->columns()) ASSERT_TRUE(column->Validate().ok());
    }
  });
  EXPECT_GT(refusals, 1000);
}

TEST(MysqlBinlog, ChecksChecksums) {
  std::string event = events_of(*from_hex(log_hex))[1];
  event[9] = static_cast<char>(event[9] + 4);
  append_little_endian(event, crc32_of(event));
  const auto read = [&] { std::ignore = BinlogDecoder({"d", "t"}, find_charset).read(event); };
  EXPECT_NO_THROW(read());
  event[25] ^= 1;
  EXPECT_THROW(read(), Error);
}

TEST(MysqlBinlog, RefusesJsonThatHoldsItself) {
  std::string out;
  // An array whose one element is an array at offset 0.
  EXPECT_THROW(append_json(out, *from_hex("0201000700020000")), Error);
}

TEST(MysqlGtidSet, MergesAndCompares) {
  const std::string uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
  GtidSet set = GtidSet::parse(uuid + ":7-9:1-3:nightly:4,\n" + uuid + ":5");
  EXPECT_EQ(set.text(), uuid + ":1-3:5:7-9," + uuid + ":nightly:4");
  EXPECT_FALSE(set.contains(GtidSet::parse(uuid + ":5-7")));
  set.add({*from_hex("3e11fa4771ca11e19e33c80aa9429562"), 6});
  EXPECT_TRUE(set.contains(GtidSet::parse(uuid + ":5-7:1")));
  EXPECT_FALSE(set.contains(GtidSet::parse(uuid + ":4")));
  EXPECT_FALSE(set.contains(GtidSet::parse(uuid + ":other:4")));
  EXPECT_TRUE(set.contains(GtidSet::parse("")));
  EXPECT_THROW(std::ignore = GtidSet::parse(uuid + ":3-1"), Error);
}

TEST(MysqlPosition, KeepsItsForm) {
  const std::string text = "mysql:1:3e11fa47-71ca-11e1-9e33-c80aa9429562:1-3;d.t;a/0/0,b/10/0;1;0;3432;";
  const Position position = decode_position(text);
  EXPECT_EQ(position.last_key, (std::vector<std::string>{"42", ""}));
  EXPECT_EQ(encode_position(position), text);
  EXPECT_THROW(std::ignore = decode_position("mysql:2:"), Error);
  EXPECT_GT(test::count_refusals(text, 1, [](const std::string& bad) { std::ignore = decode_position(bad); }),
            100);
}

TEST(MysqlAddress, TakesAnyPassword) {
  const Address address = parse_address("mysql://me:p@s/s?%20%@[::1]:3307/shop?ssl-ca=ca.pem");
  EXPECT_EQ(address.password, "p@s/s? %");
  EXPECT_EQ(address.text(), "[::1]:3307");
  EXPECT_EQ(address.database, "shop");
  EXPECT_EQ(address.tls, TlsMode::verify_ca);
  EXPECT_THROW(std::ignore = parse_address("mysql://me@host?ssl-mode=verify_identity"), Error);
}

std::string effect_of(const std::string& text, const std::string& database = "d") {
  const Effect effect = effect_on({"d", "t"}, {.text = text, .database = database});
  if (effect.loses_track) return "loses track";
  if (effect.truncates) return "truncates";
  return effect.rewrites ? "rewrites" : effect.alters ? "alters" : "";
}

TEST(MysqlStatement, FindsWhatTouchesTheTable) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"TRUNCATE TABLE `t`", "truncates"},
      {"-- why\n/*!40000 TRUNCATE \"d\".t */", "truncates"},
      {"TRUNCATE T", ""},
      {"TRUNCATE other.t", ""},
      {"TRUNCATE t.d", ""},
      {"ALTER TABLE t ADD c INT DEFAULT NULL COMMENT 'not, \\' DROP PARTITION p'", "alters"},
      {"ALTER TABLE t RENAME INDEX a TO b, DROP `partition`", "alters"},
      {"ALTER TABLE t ADD (a INT, b INT NOT NULL)", "rewrites"},
      {"ALTER TABLE t ENGINE = InnoDB, CONVERT TO CHARACTER SET latin1", "rewrites"},
      {"ALTER TABLE t RENAME COLUMN a TO b", "rewrites"},
      {"ALTER TABLE t ALGORITHM = INPLACE, DROP PARTITION p", "loses track"},
      {"ALTER TABLE t RENAME u", "loses track"},
      {"ALTER TABLE u RENAME TO t", "loses track"},
      {"ALTER TABLE u EXCHANGE PARTITION p WITH TABLE t", "loses track"},
      {"ALTER TABLE u ADD FOREIGN KEY (a) REFERENCES t (a)", ""},
      {"DROP TABLE IF EXISTS `u`,`t` /* generated by server */", "loses track"},
      {"DROP TEMPORARY TABLE t", ""},
      {"DROP SCHEMA IF EXISTS d", "loses track"},
      {"REPLACE INTO checksums SELECT COUNT(*) FROM t", ""},
      {"INSERT IGNORE t VALUES (1)", "loses track"},
      {"UPDATE u JOIN d.t USING (id) SET a = 1", "loses track"},
      {"UPDATE u SET t = 1", ""},
      {"LOAD DATA INFILE 'f' INTO TABLE t", "loses track"},
      {"ALTER TABLE `", ""},
  };
  for (const auto& [text, effect] : cases) EXPECT_EQ(effect_of(text), effect) << text;
  EXPECT_EQ(effect_of("TRUNCATE t", "other"), "");
}

}  // namespace
}  // namespace calve::input::mysql
