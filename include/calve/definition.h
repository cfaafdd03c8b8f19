// What a catalog and a new table are made from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calve/common.h"

namespace calve {

struct CatalogOptions {
  std::string warehouse;  ///< Empty: `./warehouse`.
  std::string catalog;    ///< A URI, as for `--catalog`. Empty: `WAREHOUSE/catalog.db`.
  Properties properties;  ///< Iceberg's catalog and storage properties.
};

struct TableDefinition {
  /// Columns as in Spark SQL (`id bigint not null, tags array<string>`), or the JSON of an Iceberg
  /// schema, an Avro schema or a Spark StructType.
  std::string schema;
  std::string partition_by;  ///< `hours(ts), bucket(16, id), level`
  std::string sort_by;       ///< `level, ts desc nulls last`
  std::vector<std::string> key;
  std::optional<int> format_version;  ///< Empty: 2.
  Properties properties;
  std::string location;  ///< Empty: the catalog chooses.
};

}  // namespace calve
