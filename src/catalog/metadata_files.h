// Metadata files, for the catalogs that apply an edit themselves and then swap a pointer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "catalog/catalog.h"

namespace calve::catalog {

/// Errors name the file.
[[nodiscard]] LoadedTable read_table(storage::StoragePtr storage, std::string metadata_location);

/// What `Catalog::stage_create` gives, once the table has a location.
[[nodiscard]] LoadedTable staged_table(storage::StoragePtr storage, const NewTable& table);

/// `.metadata.json`, or `.gz.metadata.json` if the table asks for gzip.
[[nodiscard]] std::string_view metadata_suffix(const TableMetadata& table);
/// The bytes for a file of this name.
[[nodiscard]] std::string metadata_bytes(const TableMetadata& table, std::string_view path);

/// The 12 of `v12.metadata.json`, compressed or not.
[[nodiscard]] std::optional<std::int64_t> hadoop_version(std::string_view path);
/// The 12 of `00012-UUID.metadata.json`.
[[nodiscard]] std::optional<std::int64_t> counted_version(std::string_view path);

/// Applies the edit, and refuses a result whose `write.metadata.*` could not be honoured.
[[nodiscard]] MetadataPtr next_metadata(const LoadedTable& base, const MetadataEdit& edit);

/// The files that have left the metadata log, oldest first, if the table asks for their removal.
[[nodiscard]] std::vector<std::string> obsolete_metadata(const TableMetadata& base,
                                                         const TableMetadata& next);

}  // namespace calve::catalog
