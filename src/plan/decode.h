// Reading manifests from storage, past any cache. A decoding error names the file.
#pragma once

#include <string>
#include <vector>

#include "base/resources.h"
#include "model/expression.h"
#include "plan/manifests.h"

namespace calve::plan {

[[nodiscard]] std::vector<ManifestFile> decode_list_file(const TableView& table, const std::string& path);
[[nodiscard]] std::vector<ManifestEntry> decode_manifest_file(const TableView& table,
                                                              const ManifestFile& manifest);
/// Its live files that might match.
[[nodiscard]] std::vector<ContentFile> sift_manifest_file(const TableView& table,
                                                          const ManifestFile& manifest, const Expr& filter,
                                                          ThreadPool& pool);

}  // namespace calve::plan
