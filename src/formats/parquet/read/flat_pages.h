// Walking the pages of a Parquet column that is not nested, a run of rows at a time.
#pragma once

#include <arrow/type_fwd.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"

namespace calve::formats {

/// A run's values, levels and indices together stay in the first level of the CPU's cache.
inline constexpr int run_rows = 1024;

/// Consecutive rows of one page.
struct Run {
  int rows = 0;
  int values = 0;
  std::array<std::int16_t, run_rows> levels;  ///< 0 for a null. Set only if there is a null.
};

/// The validity of a column that is decoded in runs.
class RunValidity {
 public:
  explicit RunValidity(std::int64_t capacity_rows) : capacity_rows_(capacity_rows) {}

  void append(const Run& run);
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t nulls() const { return nulls_; }
  /// Null while no row is.
  [[nodiscard]] const std::shared_ptr<arrow::Buffer>& bits() const { return bits_; }

 private:
  std::shared_ptr<arrow::Buffer> bits_;
  std::int64_t capacity_rows_;
  std::int64_t rows_ = 0;
  std::int64_t nulls_ = 0;
};

/// After each `next_run`, take its values by one call of `decode_indices` or `decode_values`. On damage they
/// throw `bad_input` or a `ParquetException`.
class FlatPages {
 public:
  /// `column` must outlive it.
  FlatPages(std::unique_ptr<parquet::PageReader> pages, const parquet::ColumnDescriptor& column)
      : pages_(std::move(pages)), column_(column) {}
  virtual ~FlatPages() = default;
  FlatPages(const FlatPages&) = delete;
  FlatPages& operator=(const FlatPages&) = delete;

 protected:
  /// Returns false at the column's end.
  bool next_run(std::int64_t most_rows, Run& run);
  /// Whether the run's values are in the dictionary.
  [[nodiscard]] bool has_indices() const { return has_indices_; }
  /// The page is valid only during the call.
  virtual void load_dictionary(const parquet::DictionaryPage& page) = 0;

  /// `bytes` are those of the page, or a copy.
  template <typename Type>
  std::vector<typename Type::c_type> decode_dictionary(const parquet::DictionaryPage& page,
                                                       const std::uint8_t* bytes) const {
    std::vector<typename Type::c_type> entries(page.num_values());
    const auto plain = parquet::MakeTypedDecoder<Type>(parquet::Encoding::PLAIN, &column_);
    plain->SetData(page.num_values(), bytes, page.size());
    if (plain->Decode(entries.data(), page.num_values()) != page.num_values())
      bad_input("its dictionary is cut short");
    return entries;
  }

  /// Each index is below `entries`.
  void decode_indices(int count, std::size_t entries, std::array<std::int32_t, run_rows>& indices);

  template <typename Type>
  void decode_values(int count, Type::c_type* values) {
    if (dynamic_cast<parquet::TypedDecoder<Type>&>(*values_).Decode(values, count) != count)
      bad_input("a page is cut short");
  }

 private:
  bool next_page();
  void start_page(const parquet::DataPage& page);
  void start_values();

  std::unique_ptr<parquet::PageReader> pages_;
  const parquet::ColumnDescriptor& column_;
  std::shared_ptr<parquet::Page> page_;
  int page_rows_ = 0;  ///< The rows left in the page.
  bool has_levels_ = false;
  bool has_indices_ = false;
  const std::uint8_t* unstarted_ = nullptr;  ///< The page's values, until `start_values` runs.
  parquet::LevelDecoder levels_;
  std::unique_ptr<parquet::DictDecoder<parquet::Int32Type>> indices_;
  std::unique_ptr<parquet::Decoder> values_;
};

}  // namespace calve::formats
