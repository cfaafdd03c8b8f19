// Reading a remote table's manifests side by side.
#pragma once

#include <span>

#include "plan/manifests.h"
#include "storage/overlap.h"

namespace calve::plan {

/// For manifests that are about to be read in this order. Those in the table's cache are left out.
[[nodiscard]] storage::Prefetch prefetch_manifests(const TableView& table,
                                                   std::span<const ManifestFile* const> manifests);
[[nodiscard]] storage::Prefetch prefetch_lists(const TableView& table,
                                               std::span<const std::shared_ptr<const Snapshot>> snapshots);

}  // namespace calve::plan
