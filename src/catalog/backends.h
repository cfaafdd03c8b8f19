// The catalogs that `open_catalog` chooses between.
#pragma once

#include <string>

#include "catalog/catalog.h"

namespace calve::catalog {

/// `warehouse` and `location` are absolute locations; `file` is the operating system's path.
[[nodiscard]] CatalogPtr open_sql_catalog(std::string file, std::string catalog_name, std::string warehouse,
                                          storage::StoragePtr storage);
[[nodiscard]] CatalogPtr open_hadoop_catalog(std::string location, storage::StoragePtr storage);

/// The refusals that every catalog words alike.
[[noreturn]] void no_such_table(const TableName& name);
[[noreturn]] void table_exists(const TableName& name);
[[noreturn]] void no_such_namespace(const Namespace& name_space);
[[noreturn]] void namespace_exists(const Namespace& name_space);
[[noreturn]] void namespace_not_empty(const Namespace& name_space, std::string_view content);

}  // namespace calve::catalog
