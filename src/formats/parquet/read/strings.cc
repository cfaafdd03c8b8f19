#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "formats/parquet/read/flat_columns.h"
#include "formats/parquet/read/flat_pages.h"

namespace calve::formats {
namespace {

/// Dictionary values up to this size are copied with one fixed-size `memcpy`. Both buffers are padded for it.
constexpr std::uint32_t short_value_bytes = 32;

class StringColumnBuilder {
 public:
  StringColumnBuilder(std::int64_t rows, std::int64_t expected_bytes)
      : offsets_(columns::unwrap(arrow::AllocateBuffer((rows + 1) * 4))),
        bytes_(columns::unwrap(arrow::AllocateResizableBuffer(expected_bytes))),
        validity_(rows) {
    offsets_->mutable_data_as<std::int32_t>()[0] = 0;
  }

  [[nodiscard]] std::int64_t rows() const { return validity_.rows(); }
  [[nodiscard]] std::int64_t size_bytes() const { return offsets_->data_as<std::int32_t>()[rows()]; }

  /// Appends `count` values, with offsets as if there were no nulls between them. `end_run` inserts the
  /// nulls.
  template <typename ValueAt>
  void put_values(int count, bool all_short, ValueAt value_at) {
    std::int64_t end = size_bytes();
    std::int32_t* ends = offsets_->mutable_data_as<std::int32_t>() + rows() + 1;
    for (int i = 0; i < count; ++i) ends[i] = static_cast<std::int32_t>(end += value_at(i).len);
    if (end > INT32_MAX) bad_input(rows() + count, " consecutive values have more than 2 GiB");
    if (end + short_value_bytes > bytes_->size())
      columns::check(bytes_->Resize((end * 3 / 2) + short_value_bytes));
    std::uint8_t* bytes = bytes_->mutable_data();
    if (all_short) {
      for (int i = 0; i < count; ++i) std::memcpy(bytes + ends[i - 1], value_at(i).ptr, short_value_bytes);
    } else {
      for (int i = 0; i < count; ++i) std::copy_n(value_at(i).ptr, value_at(i).len, bytes + ends[i - 1]);
    }
  }

  /// Spreads the values from `put_values` over the rows whose definition level is not 0.
  void end_run(const Run& run) {
    if (run.values < run.rows) {
      std::int32_t* offsets = offsets_->mutable_data_as<std::int32_t>() + rows();
      for (int row = run.rows - 1, values = run.values; row >= 0; --row) {
        offsets[row + 1] = offsets[values];
        values -= run.levels[row] != 0 ? 1 : 0;
      }
    }
    validity_.append(run);
  }

  [[nodiscard]] Column finish(const std::shared_ptr<arrow::DataType>& type) {
    columns::check(bytes_->Resize(size_bytes(), /*shrink_to_fit=*/size_bytes() < bytes_->size() * 3 / 4));
    return arrow::MakeArray(
        arrow::ArrayData::Make(type, rows(), {validity_.bits(), offsets_, bytes_}, validity_.nulls()));
  }

 private:
  std::shared_ptr<arrow::Buffer> offsets_;
  std::shared_ptr<arrow::ResizableBuffer> bytes_;
  RunValidity validity_;
};

class StringDecoder final : public FlatPages {
 public:
  StringDecoder(std::unique_ptr<parquet::PageReader> pages, const parquet::ColumnDescriptor& column,
                std::shared_ptr<arrow::DataType> type)
      : FlatPages(std::move(pages), column), type_(std::move(type)) {}

  Column next(std::int64_t rows) {
    StringColumnBuilder out(
        rows, static_cast<std::int64_t>(value_bytes_ * 1.05 * static_cast<double>(rows)) + short_value_bytes);
    for (Run run; out.rows() < rows && next_run(rows - out.rows(), run); out.end_run(run)) {
      if (run.values > 0)
        has_indices() ? copy_from_dictionary(run.values, out) : copy_values(run.values, out);
    }
    if (out.rows() == 0) return nullptr;
    value_bytes_ = static_cast<double>(out.size_bytes()) / static_cast<double>(out.rows());
    return out.finish(type_);
  }

 private:
  void load_dictionary(const parquet::DictionaryPage& page) override {
    dictionary_bytes_.assign(page.size() + short_value_bytes, 0);
    std::copy_n(page.data(), page.size(), dictionary_bytes_.data());
    dictionary_ = decode_dictionary<parquet::ByteArrayType>(page, dictionary_bytes_.data());
    all_short_ =
        std::ranges::all_of(dictionary_, [](const auto& value) { return value.len <= short_value_bytes; });
  }

  void copy_values(int count, StringColumnBuilder& out) {
    run_.resize(run_rows);
    decode_values<parquet::ByteArrayType>(count, run_.data());
    out.put_values(count, false, [run = run_.data()](int i) { return run[i]; });
  }

  void copy_from_dictionary(int count, StringColumnBuilder& out) {
    std::array<std::int32_t, run_rows> indices;
    decode_indices(count, dictionary_.size(), indices);
    out.put_values(count, all_short_,
                   [&indices, values = dictionary_.data()](int i) { return values[indices[i]]; });
  }

  std::shared_ptr<arrow::DataType> type_;
  double value_bytes_ = 0;  ///< The average size in the last batch.
  std::vector<std::uint8_t> dictionary_bytes_;
  std::vector<parquet::ByteArray> dictionary_;
  bool all_short_ = false;
  std::vector<parquet::ByteArray> run_;
};

}  // namespace

bool holds_strings(const parquet::ColumnDescriptor& column, const arrow::DataType& type) {
  return column.physical_type() == parquet::Type::BYTE_ARRAY && arrow::is_binary_like(type.id());
}

ColumnStream decode_strings(std::unique_ptr<parquet::PageReader> pages,
                            const parquet::ColumnDescriptor& column, std::shared_ptr<arrow::DataType> type) {
  return [decoder = std::make_unique<StringDecoder>(std::move(pages), column, std::move(type))](
             std::int64_t rows) { return decoder->next(rows); };
}

}  // namespace calve::formats
