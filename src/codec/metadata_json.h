// Table metadata and its parts as the spec's JSON.
#pragma once

#include <string>
#include <string_view>

#include "model/metadata.h"

namespace calve::codec {

/// Takes gzip too. Refuses by name a format version or type that Calve cannot handle.
[[nodiscard]] TableMetadata decode_metadata(std::string_view bytes);
[[nodiscard]] std::string encode_metadata(const TableMetadata& table);

[[nodiscard]] Schema decode_schema(std::string_view json);
[[nodiscard]] std::string encode_schema(const Schema& schema);
[[nodiscard]] PartitionSpec decode_spec(std::string_view json);
[[nodiscard]] std::string encode_spec(const PartitionSpec& spec);
[[nodiscard]] SortOrder decode_sort_order(std::string_view json);
[[nodiscard]] std::string encode_sort_order(const SortOrder& order);

}  // namespace calve::codec
