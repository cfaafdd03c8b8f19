#include "ingest/kafka/declarations.h"

#include "input/json/connect_schema.h"

namespace calve::ingest {
namespace {

using input::kafka::Message;
using input::kafka::Messages;

/// Empty if the event has none, or decoding is going to reject it.
std::string_view schema_of(std::string_view event, const std::string& likely, input::EnvelopeOpener& opener) {
  constexpr std::string_view start = R"({"schema":)";
  if (!likely.empty() && event.starts_with(start) && event.substr(start.size()).starts_with(likely))
    return likely;
  try {
    return event.contains("\"payload\"") ? opener.open(event).schema : "";
  } catch (const input::BadValue&) {
    return "";
  }
}

}  // namespace

std::string describe_place(const Messages& all, const Message& message) {
  const input::kafka::Place& place = all.places[message.place];
  return cat("topic ", quote(place.topic), ", partition ", place.partition, ", offset ", message.offset);
}

std::size_t DeclarationWatch::follow(const Messages& all, std::span<const Message> messages,
                                     const input::kafka::Format& format, Shaper& shaper) {
  if (!format.registry && !format.is_debezium) return messages.size();
  input::EnvelopeOpener opener;
  int last_place = -1;
  std::string line;
  std::string* envelope = nullptr;
  std::set<std::int64_t>* writers = nullptr;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    const Message& message = messages[index];
    const input::kafka::Place& place = all.places[message.place];
    if (std::exchange(last_place, message.place) != message.place) {
      line = cat(place.topic, '/', place.partition);
      envelope = &envelopes_[line];
      writers = &writers_[place.topic];
    }
    const std::string_view value = all.value(message).value_or("");
    if (format.registry) {
      const std::optional<std::int64_t> id = input::kafka::wire_schema_id(value);
      if (!id || writers->contains(*id) || !format.registry->find(*id).schema) continue;
      if (index > 0) return index;
      follow_writer(describe_place(all, message), place.topic, *id, *format.registry, shaper);
      writers->insert(*id);
    } else if (const std::string_view schema = schema_of(value, *envelope, opener);
               !schema.empty() && schema.data() != envelope->data() && schema != *envelope) {
      if (index > 0) return index;
      follow_envelope(describe_place(all, message), line, schema, shaper);
      *envelope = schema;
    }
  }
  return messages.size();
}

void DeclarationWatch::follow_writer(const std::string& where, const std::string& topic, std::int64_t id,
                                     input::kafka::Registry& registry, Shaper& shaper) {
  const std::shared_ptr<const input::kafka::WriterSchema> writer = registry.find(id).schema;
  const std::string line = cat(topic, ':', writer->name());
  const auto last = known_.find(line);
  const bool is_newest = last == known_.end() || id > last->second.registry_id;
  shaper.follow(where, is_newest && last != known_.end() ? last->second.fields.get() : nullptr,
                writer->fields());
  if (is_newest) known_[line] = {std::make_shared<const Schema>(writer->fields()), id};
}

void DeclarationWatch::follow_envelope(const std::string& where, const std::string& line,
                                       std::string_view schema, Shaper& shaper) {
  std::shared_ptr<const Schema> fields;
  try {
    fields = std::make_shared<const Schema>(input::to_schema(input::parse_connect_schema(schema)));
  } catch (const input::BadValue&) {
    return;
  }
  if (fields->fields.empty()) return;
  const auto last = known_.find(line);
  shaper.follow(where, last != known_.end() ? last->second.fields.get() : nullptr, *fields);
  known_[line] = {std::move(fields)};
}

}  // namespace calve::ingest
