// Which snapshots and refs have outlived their retention, by Iceberg Java's rules.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "calve/cleanup.h"
#include "model/metadata.h"

namespace calve::table {

struct Outlived {
  std::vector<std::int64_t> snapshots;  ///< In the metadata's order.
  std::vector<std::string> refs;
};

[[nodiscard]] Outlived find_outlived(const TableMetadata& table, const ExpireOptions& options,
                                     std::int64_t now_ms);

}  // namespace calve::table
