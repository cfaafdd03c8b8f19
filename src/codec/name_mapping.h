// Field ids for data files that have none: the property `schema.name-mapping.default`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "calve/common.h"

namespace calve::codec {

inline constexpr std::string_view name_mapping_property = "schema.name-mapping.default";

struct MappedField {
  std::optional<int> id;
  std::vector<std::string> names;
  std::vector<MappedField> fields;
};
using NameMapping = std::vector<MappedField>;

[[nodiscard]] NameMapping decode_name_mapping(std::string_view json);
[[nodiscard]] std::string encode_name_mapping(const NameMapping& mapping);

}  // namespace calve::codec
