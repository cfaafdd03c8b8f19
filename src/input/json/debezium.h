// Debezium's change events, with or without Kafka Connect's schema around them.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "input/json/reader.h"

namespace calve::input {

class ChangeReader {
 public:
  enum class Outcome : std::uint8_t { nothing, upsert, remove, truncation };

  /// Without `is_encoded`, an event that has no schema spells its values as plain JSON does.
  ChangeReader(RowBuilder& rows, JsonReader& reader, bool is_encoded = true);
  ~ChangeReader();

  /// Keeps no event for a tombstone or a truncation, two for an update that changes the key, and otherwise
  /// one. Throws `BadValue`.
  Outcome put_change(std::string_view record);

 private:
  class State;
  std::unique_ptr<State> state_;
};

class ChangeDescriber {
 public:
  explicit ChangeDescriber(JsonDescriber& describer);
  ~ChangeDescriber();

  /// Adds the row's members, with the types that the event's schema declares. Throws `BadValue`.
  void describe(Shape& shape, std::string_view record);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace calve::input
