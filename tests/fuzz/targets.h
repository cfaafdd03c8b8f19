// Calve's own parsers, each as a function of bytes.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/metadata.h"

namespace calve::fuzz {

struct Target {
  std::string name;
  /// It may refuse the bytes with `calve::Error`. Any other exception, like a crash, is a defect.
  std::function<void(std::string_view)> parse;
  std::vector<std::string> seeds;  ///< Valid input, from which a fuzzer starts.
};

/// Iceberg's metadata in all its forms, SQL, and pipelines' files and positions.
[[nodiscard]] std::vector<Target> metadata_targets();
/// Users' rows.
[[nodiscard]] std::vector<Target> row_targets();

[[nodiscard]] inline std::vector<Target> all_targets() {
  std::vector<Target> targets = metadata_targets();
  targets.append_range(row_targets());
  return targets;
}

/// Partitioned and sorted, with a column of nearly every type, a snapshot and a tag.
[[nodiscard]] const TableMetadata& sample_table();

/// For what must hold of whatever a parser has accepted. Throws `std::logic_error`.
void require(bool holds, std::string_view what);

}  // namespace calve::fuzz
