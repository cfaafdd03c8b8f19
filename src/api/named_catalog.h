// Catalogs that have a name in calve.yaml, or in PyIceberg's configuration.
#pragma once

#include "calve/definition.h"

namespace calve::api {

/// If `options.catalog` is a name: its address, warehouse and properties, under those that `options` states.
/// Any other options come back as they are.
[[nodiscard]] CatalogOptions resolve_named_catalog(CatalogOptions options);

}  // namespace calve::api
