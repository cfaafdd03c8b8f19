// Which delete files apply to a data file, by the spec's scope rules.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/content_file.h"
#include "model/metadata.h"

namespace calve::plan {

/// A look-up visits only the deletes that name the file, and those of its partition that are new enough.
class DeleteIndex {
 public:
  using FilePtr = std::shared_ptr<const ContentFile>;

  /// `table` must outlive the index.
  DeleteIndex(const TableMetadata& table, std::vector<ContentFile> deletes);

  /// Leaves out what a vector supersedes, and what statistics prove to delete none of its rows.
  [[nodiscard]] std::vector<FilePtr> find(const ContentFile& data) const;

 private:
  /// The values that an equality delete file has in one of its key columns.
  struct KeyRange {
    const Field* field = nullptr;
    bool may_have_null = true;
    Value lower;
    Value upper;
  };
  struct Entry {
    FilePtr file;
    std::int64_t newest_data = 0;  ///< The highest data sequence number that it applies to.
    std::vector<KeyRange> keys;
  };
  using Entries = std::vector<Entry>;  ///< By descending `newest_data`.

  static std::vector<KeyRange> key_ranges(const TableMetadata& table, const ContentFile& deletes);
  static bool might_hit(const Entry& entry, const ContentFile& data);

  std::unordered_map<std::string_view, Entries> by_target_;
  std::map<Partition, Entries> by_partition_;
  Entries global_;
};

}  // namespace calve::plan
