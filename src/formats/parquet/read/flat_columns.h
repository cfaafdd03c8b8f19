// Decoding a Parquet column that is not nested. Arrow's reader appends byte arrays to a builder one at a
// time, and passes over numbers several times. These copy them in runs, straight into the column.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "columns/batch.h"

namespace parquet {
class ColumnDescriptor;
class PageReader;
}  // namespace parquet

namespace calve::formats {

/// Returns the next `rows` values, or as many as are left. Returns null at the end.
using ColumnStream = std::move_only_function<Column(std::int64_t rows)>;

/// Whether the column can be decoded as `type`, which is the one that Arrow gives it.
[[nodiscard]] bool holds_strings(const parquet::ColumnDescriptor& column, const arrow::DataType& type);
[[nodiscard]] bool holds_numbers(const parquet::ColumnDescriptor& column, const arrow::DataType& type);

/// `column` must outlive the stream.
[[nodiscard]] ColumnStream decode_strings(std::unique_ptr<parquet::PageReader> pages,
                                          const parquet::ColumnDescriptor& column,
                                          std::shared_ptr<arrow::DataType> type);
[[nodiscard]] ColumnStream decode_numbers(std::unique_ptr<parquet::PageReader> pages,
                                          const parquet::ColumnDescriptor& column,
                                          std::shared_ptr<arrow::DataType> type);

}  // namespace calve::formats
