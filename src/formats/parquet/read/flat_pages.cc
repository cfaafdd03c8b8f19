#include "formats/parquet/read/flat_pages.h"

#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_writer.h>
#include <parquet/level_comparison.h>

#include <algorithm>
#include <string>

#include "base/varint.h"
#include "columns/batch.h"

namespace calve::formats {
namespace {

/// Whether the levels are a single run of ones, which is how writers store a page without nulls.
bool is_run_of_ones(const std::uint8_t* levels, std::int64_t size, int rows) {
  std::string run;
  append_varint(run, static_cast<std::uint64_t>(rows) << 1);
  run += '\1';
  return std::string_view(reinterpret_cast<const char*>(levels), size) == run;
}

}  // namespace

void RunValidity::append(const Run& run) {
  if (run.values < run.rows) {
    if (!bits_) {
      bits_ = columns::unwrap(arrow::AllocateEmptyBitmap(capacity_rows_));
      arrow::bit_util::SetBitsTo(bits_->mutable_data(), 0, rows_, true);
    }
    arrow::internal::FirstTimeBitmapWriter bits(bits_->mutable_data(), rows_, run.rows);
    for (int first = 0; first < run.rows; first += 64) {
      const int count = std::min(64, run.rows - first);
      bits.AppendWord(parquet::internal::GreaterThanBitmap(&run.levels[first], count, 0), count);
    }
    bits.Finish();
  } else if (bits_) {
    arrow::bit_util::SetBitsTo(bits_->mutable_data(), rows_, run.rows, true);
  }
  rows_ += run.rows;
  nulls_ += run.rows - run.values;
}

bool FlatPages::next_run(std::int64_t most_rows, Run& run) {
  if (!next_page()) return false;
  run.values = run.rows = static_cast<int>(std::min<std::int64_t>({most_rows, page_rows_, run_rows}));
  page_rows_ -= run.rows;
  if (has_levels_) {
    if (levels_.Decode(run.rows, run.levels.data()) != run.rows) bad_input("a page is cut short");
    std::fill(run.levels.begin() + run.rows, run.levels.end(), 0);  // A loop of a fixed length vectorises.
    std::int16_t values = 0;
    for (const std::int16_t level : run.levels) values += level != 0 ? 1 : 0;
    run.values = values;
  }
  if (run.values > 0 && unstarted_ != nullptr) start_values();
  return true;
}

bool FlatPages::next_page() {
  while (page_rows_ <= 0 && (page_ = pages_->NextPage())) {
    if (page_->type() == parquet::PageType::DICTIONARY_PAGE) {
      const auto& page = static_cast<const parquet::DictionaryPage&>(*page_);
      if (page.num_values() < 0 || page.num_values() > page.size() / 4)
        bad_input("its dictionary is cut short");
      load_dictionary(page);
    } else if (page_->type() == parquet::PageType::DATA_PAGE ||
               page_->type() == parquet::PageType::DATA_PAGE_V2) {
      start_page(static_cast<const parquet::DataPage&>(*page_));
    }
  }
  return page_rows_ > 0;
}

void FlatPages::start_page(const parquet::DataPage& page) {
  page_rows_ = page.num_values();
  has_levels_ = column_.max_definition_level() > 0;
  std::int64_t level_bytes = 0;
  if (page.type() == parquet::PageType::DATA_PAGE_V2) {
    const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
    const std::int32_t before = v2.repetition_levels_byte_length();
    const std::int32_t size = v2.definition_levels_byte_length();
    level_bytes = std::int64_t{before} + size;
    if (before < 0 || size < 0 || level_bytes > page.size()) bad_input("a page is cut short");
    has_levels_ = has_levels_ && !is_run_of_ones(page.data() + before, size, page_rows_);
    if (has_levels_) levels_.SetDataV2(size, 1, page_rows_, page.data() + before);
  } else if (has_levels_) {
    const auto encoding = static_cast<const parquet::DataPageV1&>(page).definition_level_encoding();
    level_bytes = levels_.SetData(encoding, 1, page_rows_, page.data(), page.size());
    has_levels_ =
        encoding != parquet::Encoding::RLE || !is_run_of_ones(page.data() + 4, level_bytes - 4, page_rows_);
  }
  unstarted_ = page.data() + level_bytes;
}

// Runs only when a value is needed, since a page of nulls may have nothing after its levels.
void FlatPages::start_values() {
  const auto& page = static_cast<const parquet::DataPage&>(*page_);
  has_indices_ = page.encoding() == parquet::Encoding::PLAIN_DICTIONARY ||
                 page.encoding() == parquet::Encoding::RLE_DICTIONARY;
  // Indices are stored alike for every type.
  if (has_indices_ && !indices_) indices_ = parquet::MakeDictDecoder<parquet::Int32Type>();
  values_ = has_indices_ ? nullptr : parquet::MakeDecoder(column_.physical_type(), page.encoding(), &column_);
  (has_indices_ ? *indices_ : *values_)
      .SetData(page.num_values(), unstarted_, static_cast<int>(page.data() + page.size() - unstarted_));
  unstarted_ = nullptr;
}

void FlatPages::decode_indices(int count, std::size_t entries, std::array<std::int32_t, run_rows>& indices) {
  if (indices_->DecodeIndices(count, indices.data()) != count) bad_input("a page is cut short");
  std::fill(indices.begin() + count, indices.end(), 0);
  const auto last = static_cast<std::int32_t>(entries) - 1;
  std::uint32_t signs = 0;
  for (const std::uint32_t index : indices) signs |= index | (static_cast<std::uint32_t>(last) - index);
  if (static_cast<std::int32_t>(signs) < 0) bad_input("a value is not in its dictionary");
}

}  // namespace calve::formats
