// Reading a table's manifests.
#pragma once

#include <memory>
#include <vector>

#include "model/content_file.h"
#include "model/metadata.h"
#include "storage/storage.h"

namespace calve::plan {

class ManifestCache;

/// One version of a table and the way to its files. Cheap to copy, and thread-safe.
struct TableView {
  MetadataPtr metadata;
  storage::StoragePtr storage;
  std::shared_ptr<ManifestCache> cache;  ///< Optional; bounded, and shared between versions.
};

[[nodiscard]] std::shared_ptr<ManifestCache> make_manifest_cache();

[[nodiscard]] std::vector<ManifestFile> read_manifest_list(const TableView& table, const Snapshot& snapshot);
[[nodiscard]] std::shared_ptr<const std::vector<ManifestEntry>> read_manifest(const TableView& table,
                                                                              const ManifestFile& manifest);

/// The same without a copy.
[[nodiscard]] std::shared_ptr<const std::vector<ManifestFile>> shared_manifest_list(const TableView& table,
                                                                                    const Snapshot& snapshot);

/// False only if its counts show that it has none.
[[nodiscard]] inline bool has_live_files(const ManifestFile& manifest) {
  return manifest.added_files != 0 || manifest.existing_files != 0;
}

}  // namespace calve::plan
