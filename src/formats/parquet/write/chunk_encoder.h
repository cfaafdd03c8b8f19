// One column of one row group, encoded into pages in memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/resources.h"
#include "columns/bounds.h"
#include "formats/parquet/write/bloom_filter.h"
#include "formats/parquet/write/compression.h"
#include "formats/parquet/write/dictionary.h"
#include "formats/parquet/write/encodings.h"

namespace calve::formats::parquet_write {

/// The values are those of parquet.thrift.
enum class PageType : std::uint8_t { data = 0, dictionary = 2, data_v2 = 3 };

struct Page {
  PageType type = PageType::data;
  Encoding encoding = Encoding::plain;
  std::int64_t rows = 0;
  columns::ColumnSummary summary;
  std::int64_t repetition_bytes = 0;
  std::int64_t definition_bytes = 0;
  std::int64_t plain_size = 0;   ///< The uncompressed size, with the header.
  std::int64_t stored_size = 0;  ///< The size in the file, or 0 until it is compressed.
  Stride stride;
  std::string bytes;  ///< The levels and values. After compression, the page as it is in the file.
};

struct Chunk {
  std::vector<Page> pages;  ///< The dictionary first, if there is one.
  columns::ColumnSummary summary;
  std::string bloom_filter;
};

/// Starts with dictionary encoding, and falls back to plain if the first page shows no gain or the dictionary
/// outgrows its limit. Not thread-safe.
class ChunkEncoder {
 public:
  /// The arguments must outlive it. `pool` may be null.
  ChunkEncoder(const columns::Leaf& leaf, const Settings& settings, const ColumnSettings& column,
               ThreadPool* pool);

  /// Appends rows of the leaf's top-level column, which take about `row_bytes` each.
  void append(const arrow::ArrayData& column, std::int64_t first_row, std::int64_t rows,
              std::int64_t row_bytes);
  /// Ends and compresses the open page, after which `size_bytes` is exact except for the dictionary.
  void flush_pages();
  [[nodiscard]] Chunk finish();

  [[nodiscard]] std::int64_t size_bytes() const;
  [[nodiscard]] std::int64_t memory_bytes() const;

 private:
  void add(const columns::Shredded& shredded);
  void fall_back_to_plain();
  [[nodiscard]] bool dictionary_saves_space() const;
  [[nodiscard]] int index_bits() const;
  [[nodiscard]] std::int64_t open_page_bytes() const;
  void add_to_bloom_filter(const columns::LeafValues& values);
  [[nodiscard]] bool key_filter_pays() const;
  void encode_indices(Page& page);
  void plan_compression(Page& page);
  void end_page();
  void compress_pages();

  const columns::Leaf& leaf_;
  const Settings& settings_;
  ThreadPool* pool_;
  bool uses_dictionary_;
  Dictionary dictionary_;
  std::int64_t entries_in_use_ = 0;  ///< The dictionary entries that finished pages refer to.
  std::optional<BloomFilter> bloom_;
  bool is_key_;
  std::deque<std::uint64_t> key_hashes_;

  std::int64_t page_rows_ = 0;
  std::int64_t page_slots_ = 0;
  std::vector<std::uint8_t> definition_;  ///< Empty while every slot has a value.
  std::vector<std::uint8_t> repetition_;
  std::vector<std::uint32_t> indices_;
  columns::PlainValues values_;

  Stride stride_;
  std::size_t plain_pages_ = 0;

  Chunk chunk_;
  std::size_t compressed_pages_ = 0;
  std::int64_t compressed_bytes_ = 0;
  std::int64_t uncompressed_bytes_ = 0;
  std::int64_t bounds_bytes_ = 0;
};

}  // namespace calve::formats::parquet_write
