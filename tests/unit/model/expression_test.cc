#include "model/expression.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "model/ddl.h"

namespace calve {
namespace {

const Schema& schema() {
  static const Schema columns = parse_columns(
      "id bigint, n int, price decimal(9,2), f float, name string, ts timestamptz, local timestamp_ntz, "
      "day date, `my col` int, place struct<city: string>, tags array<string>");
  return columns;
}

/// The constant as text, or the first line of the error.
std::string result_of(const std::string& text) {
  try {
    const Type string = primitive(TypeId::string);
    return to_text(parse_expression(cat("cast((", text, ") as string)"), schema(), string).value, string);
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(0, message.find(" (column"));
  }
}

std::string error_of(const std::string& filter) {
  try {
    std::ignore = parse_filter(filter, schema());
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::bad_input);
    return error.what();
  }
  return "no error";
}

using Cases = std::vector<std::pair<std::string, std::string>>;

void expect_results(const Cases& cases) {
  for (const auto& [text, expected] : cases) EXPECT_EQ(result_of(text), expected) << text;
}

TEST(Expression, LogicHasThreeValues) {
  expect_results({{"null and false", "false"},
                  {"null and true", "null"},
                  {"null or true", "true"},
                  {"not null", "null"},
                  {"null = null", "null"},
                  {"null <=> null", "true"},
                  {"1 is distinct from null", "true"},
                  {"1 in (2, null)", "null"},
                  {"1 in (1, null)", "true"},
                  {"1 not in (2, 3)", "true"},
                  {"true or false and false", "true"},
                  {"not 1 between 2 and 3", "true"},
                  {"coalesce(null, 2, 3.5)", "2.0"}});
}

TEST(Expression, FloatsCompareAsInSpark) {
  expect_results({{"cast('NaN' as double) = cast('nan' as float)", "true"},
                  {"cast('NaN' as double) > cast('inf' as double)", "true"},
                  {"-0e0 = 0e0", "true"},
                  {"-0e0 in (0e0, 1e0)", "true"},
                  {"0.1f = 0.1", "false"},
                  {"0.1f > 0.1", "true"},
                  {"isnan(cast(null as double))", "false"}});
}

TEST(Expression, ArithmeticIsExactOrRefused) {
  expect_results(
      {{"1 + 2 * 3 - -4", "11"},
       {"7 / 2", "3.5"},
       {"-7 % 3", "-1"},
       {"-9223372036854775808 % -1", "0"},
       {"1.0 / 3", "0.333333"},
       {"1.25 * 1.5", "1.875"},
       {"99999999999999999999.5 * 0.33333333333333333333", "33333333333333333332.83333333333333333"},
       {"12345678901234567890123456789012.5 / 0.7", "17636684144620811271604938270017.857143"},
       {"10000000000000000000000000000000000001 % 0.7", "0.5"},
       {"date '2024-03-01' - 1", "2024-02-29"},
       {"timestamp '2026-01-01 23:30' + interval 1 hour", "2026-01-02 00:30:00"},
       {"1 / 0", "division by zero in 1.0 / 0.0"},
       {"2147483647 + 1", "2147483647 + 1 overflows int; CAST an operand to a wider type"},
       {"2147483647L + 1", "2147483648"}});
}

TEST(Expression, Casts) {
  expect_results({{"cast(-1.9 as int)", "-1"},
                  {"cast(-1.005 as decimal(5,2))", "-1.01"},
                  {"cast(1.005e0 as decimal(5,2))", "1.01"},
                  {"cast(' 1e2 ' as decimal(5,1))", "100.0"},
                  {"cast(1e7 as string)", "1.0E7"},
                  {"'12'::int + 1", "13"},
                  {"cast(timestamp '1969-12-31 23:59:59.5' as date)", "1969-12-31"},
                  {"cast(timestamp '1969-12-31 23:59:59.5' as bigint)", "-1"},
                  {"cast('2026-01-01T09:00:00.120+09:00' as timestamptz)", "2026-01-01 00:00:00.12"},
                  {"cast('1.5' as int)", "cannot cast '1.5' to int"},
                  {"cast(1000 as decimal(3,0))", "cannot cast 1000 to decimal(3,0)"}});
}

TEST(Expression, TextAndPatterns) {
  expect_results({{R"('it''s' || '\u00e9\'' || r'\n' || 1)", R"(it'sé'\n1)"},
                  {"'aé💰' like 'a__'", "true"},
                  {"'abcbd' like 'a%b_'", "true"},
                  {"'ab' like 'a%b_'", "false"},
                  {R"('a%' like 'a\%')", "true"},
                  {R"('ab' like 'a\%')", "false"},
                  {R"('_\\' like '!_\\' escape '!')", "true"}});
}

TEST(Expression, AConstantTakesItsColumnsType) {
  const auto shape = [](const char* text) {
    const Expr filter = parse_filter(text, schema());
    EXPECT_EQ(filter.arguments[0].op, Op::column) << text;
    EXPECT_EQ(filter.arguments[0].type, filter.arguments[1].type) << text;
    return std::pair(filter.op, to_text(filter.arguments[1].value, filter.arguments[1].type));
  };
  using Shape = std::pair<Op, std::string>;
  EXPECT_EQ(shape("id >= 1.5"), Shape(Op::greater, "1"));
  EXPECT_EQ(shape("-1.5 > id"), Shape(Op::less_equal, "-2"));
  EXPECT_EQ(shape("n < 10000000000"), Shape(Op::less_equal, "2147483647"));
  EXPECT_EQ(shape("id = '7'"), Shape(Op::equal, "7"));
  EXPECT_EQ(shape("price = 2 * 3"), Shape(Op::equal, "6.00"));
  EXPECT_EQ(shape("ts >= '2026-01-01'"), Shape(Op::greater_equal, "2026-01-01T00:00:00+00:00"));
  EXPECT_EQ(shape("day < timestamp '2026-01-01 12:00'"), Shape(Op::less_equal, "2026-01-01"));
  EXPECT_EQ(shape("\"my col\" = 1"), Shape(Op::equal, "1"));
  EXPECT_EQ(shape("PLACE.city = \"Oslo\""), Shape(Op::equal, "Oslo"));
}

TEST(Expression, AnErrorPointsAtItsPlace) {
  EXPECT_EQ(error_of("name = 'é' and and n"),
            "expected a value or a column, found 'and' (column 16)\n"
            "  name = 'é' and and n\n"
            "                 ^");
  const Cases cases = {{"id > 1 and\n  nme = 'x'", "did you mean 'name'? (line 2, column 3)"},
                       {"name = ERROR", "text needs single quotes"},
                       {"name = \"id\"", "could be text or a column"},
                       {"\"my cl\" <> 'x'", "did you mean"},
                       {"name = ‘x’", "typographic quote"},
                       {"name = 'C:\\data'", "unknown escape"},
                       {"name = 'x", "never closed"},
                       {"day = 2026-01-01", "in quotes"},
                       {"day = '01/02/2026'", "is not a valid date"},
                       {"local = '2026-01-01 00:00+02:00'", "has a time zone"},
                       {"cast(day as timestamp) > ts", "timestamp_ntz"},
                       {"tags.element = 'x'", "inside a list or map"},
                       {"id + 1", "expected a condition"},
                       {"id = 1 adn n = 2", "did you mean 'and'"},
                       {"  ", "the text ends"}};
  for (const auto& [text, part] : cases) EXPECT_TRUE(error_of(text).contains(part)) << error_of(text);
}

std::string repeat(std::string_view text, int times) {
  std::string result;
  for (; times > 0; --times) result += text;
  return result;
}

TEST(Expression, DepthIsBoundedButLengthIsNot) {
  for (const char* opening : {"(", "not ", "- ", "1 + ", "coalesce(", "cast("}) {
    EXPECT_TRUE(error_of(repeat(opening, 100'000) + "id").contains("nested more than")) << opening;
  }
  EXPECT_TRUE(
      error_of(repeat("(", 60) + "id = 1" + repeat(") between false and true", 60)).contains("too complex"));
  EXPECT_EQ(parse_filter(repeat("id = 1 or ", 10'000) + "id = 2", schema()).arguments.size(), 10'001U);

  std::string list = "id in (0";
  for (int i = 100'000; i > 0; --i) list += cat(", ", i / 2);
  EXPECT_EQ(parse_filter(list + ")", schema()).arguments.size(), 1U + 50'001U);
}

TEST(Expression, NamesItsColumnsWithoutASchema) {
  const std::vector<std::vector<std::string>> expected = {{"a", "b.c"}, {"d"}};
  EXPECT_EQ(mentioned_columns("coalesce(a.`b.c`, d) + d > date '2026-01-01'"), expected);
}

TEST(Ddl, ReadsBackWhatItPrints) {
  const std::string type =
      "struct<a: array<decimal(9,2) not null> not null, `b c`: map<string, struct<t: timestamp_ntz, u: "
      "fixed[3]>>>";
  const Schema columns = parse_columns(cat("id long, ts timestamptz, s ", type));
  EXPECT_EQ(to_sql(columns.fields[2].type), type);
  const std::string spec = "hours(ts), bucket(16, id) as shard, truncate(4, id), id";
  EXPECT_EQ(to_sql(parse_partition_spec(spec, columns), columns), spec);
  EXPECT_EQ(parse_partition_spec("hour(ts), bucket[16](id) as shard, truncate(id, 4), identity(id)", columns),
            parse_partition_spec(spec, columns));
  const std::string order = "id desc, days(ts) nulls last, ts desc nulls first";
  EXPECT_EQ(to_sql(parse_sort_order(order, columns), columns), order);
}

}  // namespace
}  // namespace calve
