// Other systems' schemas as Iceberg's.
#pragma once

#include <string_view>

#include "model/schema.h"

namespace calve::codec {

/// The JSON of an Iceberg schema, an Avro record or a Spark StructType, with fresh ids.
[[nodiscard]] Schema convert_schema_json(std::string_view json);

}  // namespace calve::codec
