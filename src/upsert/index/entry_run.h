// Index entries that have been spilled to the local disk.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/spill_file.h"
#include "upsert/index/data_file.h"
#include "upsert/radix_sort.h"

namespace calve::upsert {

/// Immutable, and sorted by `KeyHash::low`. A Bloom filter and the start of each page stay in memory, so that
/// a new key seldom costs a read, and a known one costs one, which keys on nearby pages share.
class EntryRun {
 public:
  /// Merges the live entries of `sorted` and `older`.
  EntryRun(std::span<const IndexEntry> sorted, std::span<const EntryRun> older, const FileDirectory& files,
           int filter_bits_per_key, SpillFile& file);

  [[nodiscard]] std::int64_t entries() const { return entries_; }
  [[nodiscard]] std::int64_t memory_bytes() const {
    return static_cast<std::int64_t>((filter_.capacity() + page_starts_.capacity()) * 8);
  }

  void find(std::span<const KeyHash> hashes, std::span<const std::int32_t> events, const FileDirectory& files,
            std::vector<Match>& out) const;
  [[nodiscard]] std::int64_t count_live(const FileDirectory& files) const;

 private:
  class Cursor;

  /// The events that pass the Bloom filter, ranked and sorted by the first page that may have their key.
  [[nodiscard]] std::vector<Ranked> probes_for(std::span<const KeyHash> hashes,
                                               std::span<const std::int32_t> events) const;
  void store(std::vector<IndexEntry>& entries, SpillFile& file);

  std::vector<SpillFile::Blob> blobs_;
  std::vector<std::uint64_t> filter_;
  std::vector<std::uint64_t> page_starts_;
  std::int64_t entries_ = 0;
};

}  // namespace calve::upsert
