// A set of partitions, and the manifests that may have files in them.
#pragma once

#include <set>

#include "model/content_file.h"
#include "model/metadata.h"

namespace calve::plan {

using PartitionSet = std::set<Partition>;

/// False only if the manifest's spec or summaries rule out every one of the partitions.
[[nodiscard]] bool might_hold(const ManifestFile& manifest, const PartitionSet& partitions,
                              const TableMetadata& table);

}  // namespace calve::plan
