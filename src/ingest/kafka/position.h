// How far a Kafka source has read, as the table keeps it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"

namespace calve::ingest {

struct TopicOffsets {
  std::string id;
  std::vector<std::int64_t> next;  ///< For each partition.
};
using KafkaOffsets = std::map<std::string, TopicOffsets>;

/// The last schema that a line of messages came with, to tell what the next one changes.
struct Declaration {
  std::shared_ptr<const Schema> fields;
  std::int64_t registry_id = 0;
};
using Declarations = std::map<std::string, Declaration>;

struct KafkaPosition {
  KafkaOffsets offsets;
  Declarations declarations;
};

[[nodiscard]] std::string encode_kafka_position(const KafkaOffsets& offsets,
                                                const Declarations& declarations);
/// Throws `bad_input`.
[[nodiscard]] KafkaPosition decode_kafka_position(std::string_view state);

}  // namespace calve::ingest
