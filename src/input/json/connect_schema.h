// The schema that Kafka Connect's JSON converter puts beside each Debezium event.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "input/text/column_builder.h"

namespace calve::input {

struct DeclaredField {
  std::string name;
  Type type;  ///< `unknown` where the values have to tell.
  WireType wire;
  std::vector<DeclaredField> children;  ///< A struct's members, or a list's element.
};

/// The columns of the changed row. Throws `BadValue`.
[[nodiscard]] std::vector<DeclaredField> parse_connect_schema(std::string_view json);

/// Those whose types the schema tells, with fresh ids.
[[nodiscard]] Schema to_schema(const std::vector<DeclaredField>& declared);

}  // namespace calve::input
