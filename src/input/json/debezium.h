// Debezium's change events, with or without Kafka Connect's schema around them.
#pragma once

#include <memory>
#include <string_view>

#include "input/json/reader.h"

namespace calve::input {

class ChangeReader {
 public:
  ChangeReader(RowBuilder& rows, JsonReader& reader);
  ~ChangeReader();

  /// Keeps no event for a tombstone, two for an update that changes the key, and otherwise one.
  /// Throws `BadValue`.
  void put_change(std::string_view record);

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
