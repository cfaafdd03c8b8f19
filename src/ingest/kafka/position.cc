#include "ingest/kafka/position.h"

#include <algorithm>

#include "base/error.h"
#include "codec/schema_json.h"
#include "ingest/pipeline/stream_state.h"

namespace calve::ingest {
namespace {

constexpr std::string_view kafka_state_kind = "kafka";

/// Partitions mostly share a schema, which is written once.
void write_declarations(codec::JsonWriter& out, const Declarations& declarations) {
  std::vector<Schema> schemas;
  out.key("declared").begin_object();
  for (const auto& [line, declaration] : declarations) {
    const std::int64_t index = std::ranges::find(schemas, *declaration.fields) - schemas.begin();
    if (index == std::ssize(schemas)) schemas.push_back(*declaration.fields);
    out.key(line).begin_object().member("schema", index).member("id", declaration.registry_id).end_object();
  }
  out.end_object().key("schemas").begin_array();
  for (const Schema& schema : schemas) codec::write_schema(out, schema);
  out.end_array();
}

}  // namespace

std::string encode_kafka_position(const KafkaOffsets& offsets, const Declarations& declarations) {
  codec::JsonWriter out;
  out.begin_object().key("topics").begin_object();
  for (const auto& [name, topic] : offsets) {
    out.key(name).begin_object().member("id", topic.id).key("offsets").begin_array();
    for (const std::int64_t offset : topic.next) out.number(offset);
    out.end_array().end_object();
  }
  out.end_object();
  if (!declarations.empty()) write_declarations(out, declarations);
  return write_state(kafka_state_kind, out.end_object().finish());
}

KafkaPosition decode_kafka_position(std::string_view state) {
  KafkaPosition position;
  read_state(state, kafka_state_kind, [&](const codec::Json& json) {
    for (const codec::Json& stored : json.at("topics").members()) {
      TopicOffsets& topic = position.offsets[cat(stored.key())];
      topic.id = stored.at("id").as_text();
      for (const codec::Json& offset : stored.at("offsets").items()) {
        if (topic.next.emplace_back(offset.as_long()) < 0) bad_input("an offset is negative");
      }
    }
    std::vector<std::shared_ptr<const Schema>> schemas;
    for (const codec::Json& schema : json.items_of("schemas")) {
      schemas.push_back(std::make_shared<const Schema>(codec::read_schema(schema)));
    }
    for (const codec::Json& line : json.members_of("declared")) {
      const auto index = static_cast<std::size_t>(line.at("schema").as_long());
      if (index >= schemas.size()) bad_input("a schema is missing");
      position.declarations[cat(line.key())] = {schemas[index], line.at("id").as_long()};
    }
  });
  return position;
}

}  // namespace calve::ingest
