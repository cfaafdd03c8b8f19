#include "model/pruning.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "model/ddl.h"
#include "model/sql/compute.h"

namespace calve {
namespace {

TableMetadata make_table(std::string_view columns, std::string_view partitioning) {
  const Schema schema = parse_columns(columns);
  return {.format_version = 3,
          .schemas = {schema},
          .current_schema_id = 0,
          .specs = {parse_partition_spec(partitioning, schema)},
          .default_spec_id = 0};
}

Value constant(const std::string& sql, const Type& type) { return parse_expression(sql, {}, type).value; }

/// "none", "some" or "all": what is proven of the file's rows.
std::string verdict(const TableMetadata& table, const ContentFile& file, std::string_view text) {
  const Expr filter = parse_filter(text, table.schema());
  if (!might_match(filter, table, file)) return "none";
  return must_match(filter, table, file) ? "all" : "some";
}

/// A file without metrics, in the partition of a row that has this value.
std::string verdict_in_partition(std::string_view type, std::string_view term, const std::string& value,
                                 std::string_view filter) {
  const TableMetadata table = make_table(cat("c ", type), term);
  const Type& source = table.schema().fields[0].type;
  const Value partition = apply_transform(table.spec().fields[0].transform, source, constant(value, source));
  return verdict(table, {.partition = {.values = {partition}}, .rows = 10}, filter);
}

ContentFile file_with_bounds(const TableMetadata& table, const std::string& least, const std::string& most) {
  const Type& type = table.schema().fields[0].type;
  return {.rows = 10,
          .metrics = {{.field_id = 1,
                       .values = 10,
                       .nulls = 0,
                       .lower = to_bytes(constant(least, type), type),
                       .upper = to_bytes(constant(most, type), type)}}};
}

TEST(Pruning, AnHourIsProvablyWholeAndApartFromItsNeighbours) {
  const char* hour = "c >= '2026-01-01 03:00' and c < '2026-01-01 04:00'";
  for (const char* type : {"timestamptz", "timestamp_ntz", "timestamp_ns"}) {
    EXPECT_EQ(verdict_in_partition(type, "hours(c)", "'2026-01-01 02:59:59'", hour), "none");
    EXPECT_EQ(verdict_in_partition(type, "hours(c)", "'2026-01-01 03:30'", hour), "all");
    EXPECT_EQ(verdict_in_partition(type, "hours(c)", "'2026-01-01 04:00'", hour), "none");
    EXPECT_EQ(verdict_in_partition(type, "hours(c)", "null", hour), "none");
    EXPECT_EQ(verdict_in_partition(type, "days(c)", "'2026-01-01'", hour), "some");
  }
}

TEST(Pruning, SeesThroughEveryTransform) {
  EXPECT_EQ(
      verdict_in_partition("date", "months(c)", "'1969-12-31'", "c between '1969-12-01' and '1969-12-31'"),
      "all");
  EXPECT_EQ(verdict_in_partition("date", "years(c)", "'2024-06-01'", "c > '2024-12-31'"), "none");
  EXPECT_EQ(verdict_in_partition("timestamptz", "days(c)", "'2026-01-01'", "cast(c as date) = '2026-01-01'"),
            "all");
  EXPECT_EQ(verdict_in_partition("int", "truncate(10, c)", "-1", "c > -10.5 and c < 0"), "all");
  EXPECT_EQ(verdict_in_partition("int", "truncate(2, c)", "4", "c in (4, 5)"), "all");
  EXPECT_EQ(verdict_in_partition("decimal(9,2)", "truncate(50, c)", "10.65", "c >= 11"), "none");
  EXPECT_EQ(verdict_in_partition("string", "truncate(2, c)", "'abc'", "c like 'ab%'"), "all");
  EXPECT_EQ(verdict_in_partition("string", "truncate(2, c)", "'abc'", "c = 'ab'"), "some");
  EXPECT_EQ(verdict_in_partition("string", "truncate(2, c)", "'a'", "c = 'a'"), "all");
  EXPECT_EQ(verdict_in_partition("bigint", "bucket(16, c)", "34", "c = 34"), "some");
  EXPECT_EQ(verdict_in_partition("bigint", "bucket(16, c)", "34", "c in (1, 2.0, 2.5)"), "none");
  EXPECT_EQ(verdict_in_partition("bigint", "bucket(16, c)", "34", "c <> 1"), "all");
  EXPECT_EQ(verdict_in_partition("bigint", "void(c)", "34", "c is null"), "some");
}

TEST(Pruning, NullIsNeitherAMatchNorItsOpposite) {
  EXPECT_EQ(verdict_in_partition("int", "c", "null", "c <> 1"), "none");
  EXPECT_EQ(verdict_in_partition("int", "c", "null", "not c <=> 1"), "all");
  EXPECT_EQ(verdict_in_partition("int", "c", "2", "c not in (1, null)"), "none");
  EXPECT_EQ(verdict_in_partition("int", "c", "null", "(c > 1) is null"), "all");
}

TEST(Pruning, NanIsAboveEveryBoundAndZerosAreEqual) {
  const TableMetadata table = make_table("c double", "");
  ContentFile file = file_with_bounds(table, "-5", "-0e0");
  EXPECT_EQ(verdict(table, file, "c > 100"), "some");
  file.metrics[0].nans = 0;
  EXPECT_EQ(verdict(table, file, "c > 100"), "none");
  EXPECT_EQ(verdict(table, file, "c = 0"), "some");
  EXPECT_EQ(verdict(table, file, "c < 0"), "some");
  EXPECT_EQ(verdict(table, file_with_bounds(table, "'NaN'", "'NaN'"), "c = 1"), "some");
}

TEST(Pruning, DistrustsWhatJavaOrdersAsSigned) {
  const TableMetadata table = make_table("c uuid", "c");
  const Type uuid = primitive(TypeId::uuid);
  const auto bytes = [&](char digit) {
    return to_bytes(constant(cat('\'', digit, "0000000-0000-0000-0000-000000000000'"), uuid), uuid);
  };
  const Expr filter = parse_filter("c = 'f0000000-0000-0000-0000-000000000000'", table.schema());
  const auto manifest = [&](char least, char most) {
    return ManifestFile{.partitions = {{{.lower = bytes(least), .upper = bytes(most)}}}};
  };
  EXPECT_TRUE(might_match(filter, table, manifest('9', '1')));
  EXPECT_FALSE(might_match(filter, table, manifest('1', '2')));
  const ContentFile file{.rows = 1, .metrics = {{.field_id = 1, .lower = bytes('1'), .upper = bytes('2')}}};
  EXPECT_TRUE(might_match(filter, make_table("c uuid", ""), file));
}

TEST(Pruning, AllowsForOldWritersPartitions) {
  const TableMetadata days = make_table("c timestamptz", "days(c)");
  ContentFile file{.partition = {.values = {std::int64_t{0}}}, .rows = 1, .data_sequence_number = 0};
  EXPECT_EQ(verdict(days, file, "c < '1970-01-01'"), "some");
  file.data_sequence_number = 1;
  EXPECT_EQ(verdict(days, file, "c < '1970-01-01'"), "none");

  const ContentFile wrapped{.partition = {.values = {std::int64_t{2'147'477'296}}}, .rows = 1};
  EXPECT_EQ(verdict(make_table("c int", "truncate(10000, c)"), wrapped, "c = -2147483648"), "some");
}

TEST(Pruning, AFileOlderThanAColumnMayHoldItsDefault) {
  const TableMetadata table = make_table("a int, c int default 7", "");
  const ContentFile file = file_with_bounds(table, "1", "2");
  EXPECT_EQ(verdict(table, file, "c = 7"), "some");
  EXPECT_EQ(verdict(table, file, "c is null"), "some");
}

TEST(Pruning, ADeleteFilesMetricsCountOnlyForItsKey) {
  const TableMetadata table = make_table("c int", "");
  ContentFile file = file_with_bounds(table, "1", "2");
  file.content = Content::equality_deletes;
  file.equality_ids = {2};
  EXPECT_EQ(verdict(table, file, "c = 9"), "some");
  file.equality_ids = {1};
  EXPECT_EQ(verdict(table, file, "c = 9"), "none");
}

struct Domain {
  std::string type;
  std::vector<std::string> terms;
  std::vector<std::string> values;     ///< What rows hold, and filters mention.
  std::vector<std::string> constants;  ///< What only filters mention.
  std::vector<std::string> casts;
};

const std::vector<Domain>& domains() {
  const std::vector<std::string> numbers = {
      "1.5", "-0.001", "1e0", "2.5e0", "1e30", "-99999999999999999999.5", "10.00"};
  const std::vector<std::string> instants = {"'1969-12-31 23:59:59.999999'", "'1970-01-01'",
                                             "'1969-01-01 00:00:00.000001'", "'2024-02-29 23:00'",
                                             "'2024-02-29 23:59:59.999999'", "'2024-03-01 00:00'",
                                             "'2024-03-01 00:30'",           "'2025-01-01'"};
  const std::vector<std::string> times = {"'2024-02-29 23:59:59.9999995'", "date '2024-03-01'",
                                          "timestamp '1969-12-31 12:00'"};
  static const std::vector<Domain> all = {
      {"int",
       {"c", "bucket(3, c)", "truncate(10, c)", "truncate(2, c)"},
       {"-2147483640", "-11", "-10", "-1", "0", "1", "2", "3", "9", "10", "2147483647"},
       numbers,
       {"double", "bigint", "float"}},
      {"bigint",
       {"c", "bucket(2, c)", "truncate(3, c)"},
       {"-4", "0", "1", "2", "9007199254740993", "9007199254740992", "9223372036854775807"},
       numbers,
       {"double", "decimal(25,2)"}},
      {"decimal(9,2)",
       {"c", "bucket(4, c)", "truncate(50, c)"},
       {"-1.28", "-0.01", "0", "0.49", "0.5", "1.5", "10", "9999999.99"},
       numbers,
       {"int", "double", "decimal(9,1)"}},
      {"float",
       {"c"},
       {"'-inf'", "-1.5", "-0e0", "0", "0.1f", "1", "'inf'", "'NaN'"},
       {"0.1", "1e300", "-1e300"},
       {"double"}},
      {"double",
       {"c"},
       {"'-inf'", "-1.5", "-0e0", "0", "0.1", "1e300", "'inf'", "'NaN'"},
       numbers,
       {"float"}},
      {"boolean", {"c"}, {"true", "false"}, {"'true'"}, {"boolean"}},
      {"date",
       {"c", "years(c)", "months(c)", "days(c)", "bucket(3, c)"},
       {"'1969-12-31'", "'1970-01-01'", "'2024-02-29'", "'2024-03-01'", "'2024-12-31'", "'2025-01-01'"},
       times,
       {"timestamptz"}},
      {"timestamptz",
       {"c", "years(c)", "months(c)", "days(c)", "hours(c)", "bucket(3, c)"},
       instants,
       times,
       {"date"}},
      {"timestamp_ns", {"months(c)", "hours(c)", "bucket(3, c)"}, instants, times, {"date", "timestamp_ntz"}},
      {"string",
       {"c", "bucket(3, c)", "truncate(1, c)", "truncate(2, c)"},
       {"''", "'a'", "'ab'", "'abc'", "'abd'", "'ac'", "'b'", "'a%'", "'é'", "'aé💰'", "'💰💰💰'"},
       {"'aa'", "'abcd'"},
       {"string"}},
      {"binary",
       {"c", "bucket(3, c)", "truncate(1, c)", "truncate(2, c)"},
       {"x''", "x'00'", "x'00ff'", "x'00ffff'", "x'01'", "x'7f80'", "x'ff'", "x'ffff01'"},
       {"x'0100'"},
       {"binary"}},
      {"uuid",
       {"c", "bucket(3, c)"},
       {"'00000000-0000-0000-0000-000000000001'", "'00000000-0000-0000-8000-000000000000'",
        "'7fffffff-0000-0000-0000-000000000000'", "'80000000-0000-0000-0000-000000000000'"},
       {"'ffffffff-0000-0000-0000-000000000000'"},
       {"uuid"}},
  };
  return all;
}

/// Random files and filters over two columns, `c` and `d`, of one type.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : random_(seed), domain_(pick(domains())) {
    const std::string first = pick(domain_.terms);
    const std::string second = pick(domain_.terms);
    partitioning =
        one_in(5) ? "" : cat(first, first.starts_with("bucket") && first != second ? ", " + second : "");
    table = make_table(cat("c ", domain_.type, ", d ", domain_.type), partitioning);
    std::map<Partition, std::vector<Row>> by_partition;
    for (std::size_t count = 1 + (random_() % 6); count > 0; --count) {
      const Row row = {random_value(), random_value()};
      Partition partition;
      for (const PartitionField& field : table.spec().fields)
        partition.values.push_back(apply_transform(field.transform, type(), row[0]));
      by_partition[partition].push_back(row);
    }
    for (auto& [partition, rows] : by_partition) {
      ContentFile file{.partition = partition, .rows = static_cast<std::int64_t>(rows.size())};
      for (const int column : {0, 1}) {
        if (!one_in(4)) file.metrics.push_back(metrics_of(rows, column));
      }
      files.emplace_back(std::move(file), std::move(rows));
    }
    summarise();
  }

  std::string filter(int depth = 2) {
    if (depth == 0 || one_in(3)) return test();
    if (one_in(3)) return cat("not (", filter(depth - 1), ')');
    if (one_in(8))
      return cat('(', filter(depth - 1), pick<std::string>({") is null", ") is not true", ") = false"}));
    const std::string left = filter(depth - 1);
    return cat('(', left, one_in(2) ? ") and (" : ") or (", filter(depth - 1), ')');
  }

  using Row = std::array<Value, 2>;
  std::string partitioning;
  TableMetadata table;
  std::vector<std::pair<ContentFile, std::vector<Row>>> files;
  ManifestFile manifest;

 private:
  template <typename T>
  const T& pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }
  bool one_in(std::size_t chances) { return random_() % chances == 0; }
  [[nodiscard]] const Type& type() const { return table.schema().fields[0].type; }
  Value random_value() { return one_in(6) ? Value{} : constant(pick(domain_.values), type()); }
  std::string operand() { return one_in(15) ? "null" : pick(one_in(4) ? domain_.constants : domain_.values); }

  std::string test() {
    std::string subject = one_in(4) ? "d" : "c";
    if (one_in(8)) subject = cat("cast(", subject, " as ", pick(domain_.casts), ')');
    const std::string first = operand();
    const std::string second = operand();
    const std::string comparison = pick<std::string>({" = ", " <> ", " < ", " <= ", " > ", " >= ", " <=> "});
    switch (random_() % 10) {
      case 0:
        return cat(subject, is_floating(type()) && one_in(2) ? " is nan" : " is null");
      case 1:
        return cat(subject, " in (", first, ", ", second, ", ", operand(), ')');
      case 2:
        return cat(subject, " between ", first, " and ", second);
      case 3:
        return cat(subject, comparison, 'd');
      case 4:
        if (type().id != TypeId::string) return cat(first, comparison, subject);
        return cat(
            subject, " like ",
            pick<std::string>({"'a%'", "'ab%'", "'ab'", "'a_'", "'%c'", "'a\\%%'", "'%'", "'a%c'", "'💰%'"}));
      default:
        return cat(subject, comparison, first);
    }
  }

  struct Tally {
    std::int64_t nulls = 0;
    std::int64_t nans = 0;
    std::optional<std::string> lower;
    std::optional<std::string> upper;
  };

  static Tally tally(std::vector<Value> values, const Type& type) {
    Tally result{.nulls = static_cast<std::int64_t>(std::erase_if(values, is_null)),
                 .nans = static_cast<std::int64_t>(std::erase_if(values, is_nan))};
    std::ranges::sort(values, [](const Value& a, const Value& b) { return compare(a, b) < 0; });
    if (values.empty()) return result;
    result.lower = to_bytes(values.front(), type);
    result.upper = to_bytes(values.back(), type);
    return result;
  }

  /// With some parts missing, and text cut short.
  ColumnMetrics metrics_of(const std::vector<Row>& rows, int column) {
    std::vector<Value> values;
    for (const Row& row : rows) values.push_back(row[column]);
    Tally found = tally(values, type());
    if (type().id == TypeId::string && found.lower && one_in(2)) {
      found.lower = std::string(utf8_prefix(*found.lower, 1));
      if (utf8_prefix(*found.upper, 1).size() < found.upper->size()) {
        found.upper = std::string(utf8_prefix(*found.upper, 1));
        ++found.upper->back();
      }
    }
    ColumnMetrics metrics{.field_id = column + 1};
    if (!one_in(8)) metrics.values = static_cast<std::int64_t>(rows.size());
    if (!one_in(8)) metrics.nulls = found.nulls;
    if (!one_in(4) && is_floating(type())) metrics.nans = found.nans;
    if (!one_in(8)) metrics.lower = found.lower;
    if (!one_in(8)) metrics.upper = found.upper;
    return metrics;
  }

  void summarise() {
    manifest.partitions.emplace();
    for (const Field& field : partition_type(table, 0)) {
      std::vector<Value> values;
      for (const auto& file : files)
        values.push_back(file.first.partition.values[manifest.partitions->size()]);
      const Tally found = tally(values, field.type);
      manifest.partitions->push_back(
          {.contains_null = found.nulls > 0,
           .contains_nan = one_in(4) ? std::nullopt : std::optional(found.nans > 0),
           .lower = found.lower,
           .upper = found.upper});
    }
  }

  std::mt19937_64 random_;
  const Domain& domain_;
};

bool row_matches(const Expr& filter, const Trial::Row& row) {
  const auto source = [&](const Expr& column) {
    return sql::repeated(row[column.field_id - 1], column.type, 1);
  };
  return sql::value_of(sql::compute(filter, {1}, source), filter.type, 0) == Value(true);
}

TEST(Pruning, NeverContradictsEvaluation) {
  const char* asked = std::getenv("CALVE_PRUNING_SEEDS");
  const std::int64_t seeds = asked != nullptr ? *parse_int(asked) : 3000;
  std::map<std::string, int> seen;
  for (std::int64_t seed = 0; seed < seeds; ++seed) {
    Trial trial(seed);
    for (int round = 0; round < 20; ++round) {
      const std::string text = trial.filter();
      const std::string context = cat("seed ", seed, ": ", text, " partitioned by ", trial.partitioning);
      Expr filter;
      try {
        filter = parse_filter(text, trial.table.schema());
      } catch (const Error& error) {
        // A cast changes which constants are valid.
        ASSERT_TRUE(text.contains("cast")) << context << ": " << error.what();
        continue;
      }
      const bool manifest_kept = might_match(filter, trial.table, trial.manifest);
      seen["manifests pruned"] += manifest_kept ? 0 : 1;
      for (const auto& [file, rows] : trial.files) {
        const auto matching =
            std::ranges::count_if(rows, [&](const auto& row) { return row_matches(filter, row); });
        const bool might = might_match(filter, trial.table, file);
        const bool must = must_match(filter, trial.table, file);
        ASSERT_TRUE(matching == 0 || (might && manifest_kept)) << context;
        ASSERT_TRUE(!must || matching == file.rows) << context;
        seen["files pruned"] += might ? 0 : 1;
        seen["files proven"] += must ? 1 : 0;
      }
    }
  }
  for (const auto& [what, count] : seen) EXPECT_GT(count, seeds) << what;
}

}  // namespace
}  // namespace calve
