// Reading only the wanted files of a manifest, on every core.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "base/resources.h"
#include "model/content_file.h"
#include "model/metadata.h"

namespace calve::codec {

struct Sieve {
  std::vector<int> field_ids;                     ///< `keeps` sees the metrics of these alone.
  std::function<bool(const ContentFile&)> keeps;  ///< Called from many threads.
};

/// The live files that the sieve keeps, whole and in order, as `decode_manifest` gives them.
[[nodiscard]] std::vector<ContentFile> sift_manifest(std::string_view bytes, const ManifestFile& manifest,
                                                     const TableMetadata& table, const Sieve& sieve,
                                                     ThreadPool& pool);

}  // namespace calve::codec
