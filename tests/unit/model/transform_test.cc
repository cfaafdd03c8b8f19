#include "model/transform.h"

#include <gtest/gtest.h>

#include <cmath>

#include "calve/common.h"

namespace calve {
namespace {

std::string transformed(std::string_view name, std::string_view type_name, std::string_view text) {
  const Transform transform = parse_transform(name);
  const Type type = parse_primitive(type_name);
  return to_human(transform, result_type(transform, type),
                  apply_transform(transform, type, from_text(text, type).value()));
}

TEST(Transform, BucketsHashAsTheSpecSays) {
  struct Case {
    const char* type;
    const char* value;
    std::int32_t hash;
  };
  for (const Case& each : {Case{"int", "34", 2017239379},
                           {"long", "34", 2017239379},
                           {"decimal(9,2)", "14.20", -500754589},
                           {"decimal(9,2)", "-1.28", 267099677},
                           {"date", "2017-11-16", -653330422},
                           {"time", "22:31:08", -662762989},
                           {"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
                           {"timestamp", "2017-11-16T22:31:08.000001", -1207196810},
                           {"timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810},
                           {"string", "iceberg", 1210000089},
                           {"string", "💰", -1486360756},
                           {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
                           {"fixed[4]", "00010203", -188683207}}) {
    EXPECT_EQ(transformed("bucket[2147483647]", each.type, each.value), std::to_string(each.hash & INT32_MAX))
        << each.value;
  }
}

TEST(Transform, RoundsDown) {
  EXPECT_EQ(transformed("year", "timestamp", "1969-12-31T23:59:59"), "1969");
  EXPECT_EQ(transformed("month", "date", "1969-12-31"), "1969-12");
  EXPECT_EQ(transformed("day", "timestamptz_ns", "1969-12-31T23:59:59"), "1969-12-31");
  EXPECT_EQ(transformed("hour", "timestamptz", "1969-12-31T23:59:59"), "1969-12-31-23");
  EXPECT_EQ(transformed("truncate[10]", "int", "-1"), "-10");
  EXPECT_EQ(transformed("truncate[50]", "decimal(4,2)", "10.65"), "10.50");
  EXPECT_EQ(transformed("truncate[2]", "string", "経済学"), "経済");
}

TEST(Transform, RefusesAResultThatDoesNotFit) {
  EXPECT_THROW(transformed("truncate[10000]", "int", "-2147483648"), Error);
  EXPECT_THROW(transformed("truncate[10]", "decimal(7,3)", "-9999.999"), Error);
  EXPECT_THROW(transformed("zorder", "int", "1"), Error);
}

TEST(Value, DecimalsLoseNoDigit) {
  const auto parsed = [](std::string_view text) {
    const auto unscaled = parse_decimal(text, 5, 2);
    return unscaled ? format_decimal(*unscaled, 2) : "refused";
  };
  EXPECT_EQ(parsed("1.5"), "1.50");
  EXPECT_EQ(parsed("-000.0500"), "-0.05");
  EXPECT_EQ(parsed("1.001e2"), "100.10");
  for (const char* text : {"1000", "0.001", "1e99", ".", "1.2.3", ""})
    EXPECT_EQ(parsed(text), "refused") << text;
  EXPECT_EQ(decimal_to_bytes(-128), "\x80");
  EXPECT_EQ(decimal_to_bytes(128), std::string("\0\x80", 2));
  EXPECT_EQ(decimal_size(19), 9);
}

TEST(Value, OrderIsTotalAndBoundsSurviveWidening) {
  const std::vector<Value> ascending{{}, -HUGE_VAL, -1.0, -0.0, 0.0, HUGE_VAL, -std::nan("")};
  for (std::size_t i = 1; i < ascending.size(); ++i)
    EXPECT_TRUE(std::is_lt(compare(ascending[i - 1], ascending[i]))) << i;
  const std::string narrow = to_bytes(std::int64_t{-2}, primitive(TypeId::date));
  EXPECT_EQ(to_text(from_bytes(narrow, primitive(TypeId::timestamp)), primitive(TypeId::timestamp)),
            "1969-12-30T00:00:00");
  EXPECT_EQ(std::get<std::int64_t>(from_bytes(narrow, primitive(TypeId::int64))), -2);
}

}  // namespace
}  // namespace calve
