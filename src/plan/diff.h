// How the live files of two snapshots differ.
#pragma once

#include <span>
#include <vector>

#include "plan/manifests.h"

namespace calve::plan {

struct FileDiff {
  std::vector<ContentFile> added;
  std::vector<ContentFile> removed;
};

/// Reads only the manifests that the two lists do not share, so the snapshots need not be related
/// and those between them may have expired. Throws if one of `from` has been deleted.
[[nodiscard]] FileDiff diff_manifests(const TableView& table, std::span<const ManifestFile> from,
                                      std::span<const ManifestFile> to);

/// What one snapshot added and removed.
[[nodiscard]] FileDiff snapshot_changes(const TableView& table, const Snapshot& snapshot);

}  // namespace calve::plan
