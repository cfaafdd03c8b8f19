// The source that reads Kafka topics.
#pragma once

#include <memory>

#include "ingest/kafka/config.h"
#include "ingest/pipeline/shaper.h"

namespace calve::ingest {

[[nodiscard]] std::unique_ptr<EventSource> open_kafka_source(const KafkaConfig& config, Shaper shaper,
                                                             const SourceStart& start, const Link& link);

/// The fields of the oldest messages, for creating a table.
[[nodiscard]] Schema describe_topics(KafkaConfig config, const Link& link);

}  // namespace calve::ingest
