#include "input/json/connect_schema.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "input/json/tokens.h"

namespace calve::input {
namespace {

using Kind = WireType::Kind;

struct ConnectType {
  std::string_view name;
  TypeId type;
  WireType wire;
};

/// By the last part of the logical name, which Debezium and Kafka Connect share, or else by the plain type.
constexpr std::array<ConnectType, 21> connect_types = {{
    {"Date", TypeId::date, {Kind::days}},
    {"Time", TypeId::time, {Kind::time, 1000}},
    {"MicroTime", TypeId::time, {Kind::time, micros_per_second}},
    {"NanoTime", TypeId::time, {Kind::time, nanos_per_second}},
    {"Timestamp", TypeId::timestamp, {Kind::timestamp, 1000}},
    {"MicroTimestamp", TypeId::timestamp, {Kind::timestamp, micros_per_second}},
    {"NanoTimestamp", TypeId::timestamp_ns, {Kind::timestamp, nanos_per_second}},
    {"ZonedTimestamp", TypeId::timestamptz, {}},
    {"Uuid", TypeId::uuid, {}},
    {"VariableScaleDecimal", TypeId::string, {Kind::decimal}},
    {"boolean", TypeId::boolean, {}},
    {"int8", TypeId::int32, {}},
    {"int16", TypeId::int32, {}},
    {"int32", TypeId::int32, {}},
    {"int64", TypeId::int64, {}},
    {"float", TypeId::float32, {}},
    {"float32", TypeId::float32, {}},
    {"double", TypeId::float64, {}},
    {"float64", TypeId::float64, {}},
    {"string", TypeId::string, {}},
    {"bytes", TypeId::binary, {Kind::bytes}},
}};

std::string_view text_at(simdjson::dom::element object, std::string_view pointer) {
  std::string_view text;
  return object.at_pointer(pointer).get(text) == simdjson::SUCCESS ? text : "";
}

DeclaredField parse_field(simdjson::dom::element json, int depth) {
  check_depth(depth);
  DeclaredField field{.name = std::string(text_at(json, "/field"))};
  const std::string_view full_name = text_at(json, "/name");
  const bool is_logical = full_name.starts_with("io.debezium.") || full_name.starts_with("org.apache.kafka.");
  const std::string_view name = is_logical ? full_name.substr(full_name.rfind('.') + 1) : "";
  const std::string_view plain = text_at(json, "/type");
  auto known = std::ranges::find(connect_types, name, &ConnectType::name);
  if (known == connect_types.end()) known = std::ranges::find(connect_types, plain, &ConnectType::name);
  if (name == "Decimal") {
    const std::optional<std::int64_t> scale = parse_int(text_at(json, "/parameters/scale"));
    if (!scale || *scale < -999 || *scale > 999)
      throw BadValue{field.name, "the event's schema gives it no valid scale"};
    const std::int64_t precision =
        parse_int(text_at(json, "/parameters/connect.decimal.precision")).value_or(38);
    const bool fits = *scale >= 0 && *scale <= precision && precision >= 1 && precision <= 38;
    field.wire = {.kind = Kind::decimal, .scale = static_cast<int>(*scale)};
    field.type =
        fits ? decimal_type(static_cast<int>(precision), field.wire.scale) : primitive(TypeId::string);
  } else if (known != connect_types.end()) {
    field.type = primitive(known->type);
    field.wire = known->wire;
  } else if (plain == "struct") {
    for (const simdjson::dom::element member : json["fields"].get_array()) {
      field.children.push_back(parse_field(member, depth + 1));
    }
  } else if (plain == "array") {
    field.children.push_back(parse_field(json["items"], depth + 1));
    field.children[0].name = "element";
  }
  return field;
}

std::vector<Field> to_fields(const std::vector<DeclaredField>& declared) {
  std::vector<Field> fields;
  for (const DeclaredField& field : declared) {
    Type type = field.type;
    if (std::vector<Field> members = to_fields(field.children); !members.empty()) {
      const bool is_list = field.children.size() == 1 && members[0].name == "element";
      type = is_list ? list_type(members[0].type) : struct_type(std::move(members));
    }
    if (type.id != TypeId::unknown) fields.push_back({.name = field.name, .type = std::move(type)});
  }
  return fields;
}

}  // namespace

Schema to_schema(const std::vector<DeclaredField>& declared) {
  Schema schema{.fields = to_fields(declared)};
  int last_id = 0;
  assign_fresh_ids(schema.fields, last_id);
  return schema;
}

std::vector<DeclaredField> parse_connect_schema(std::string_view json) {
  try {
    simdjson::dom::parser parser;
    for (const simdjson::dom::element part : parser.parse(json.data(), json.size())["fields"].get_array()) {
      if (text_at(part, "/field") == "after") return parse_field(part, 0).children;
    }
    return {};
  } catch (const simdjson::simdjson_error&) {
    throw BadValue{"", "the event's schema is not one that Kafka Connect writes"};
  }
}

}  // namespace calve::input
