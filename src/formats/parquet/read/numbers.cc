#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "base/bytes.h"
#include "columns/bits.h"
#include "formats/parquet/read/flat_columns.h"
#include "formats/parquet/read/flat_pages.h"

namespace calve::formats {
namespace {

/// `Number` is what Arrow keeps for each row: the stored value itself, or a wider one for a decimal.
template <typename Type, typename Number = Type::c_type>
class NumberDecoder final : public FlatPages {
 public:
  NumberDecoder(std::unique_ptr<parquet::PageReader> pages, const parquet::ColumnDescriptor& column,
                std::shared_ptr<arrow::DataType> type)
      : FlatPages(std::move(pages), column), type_(std::move(type)) {}

  Column next(std::int64_t rows) {
    const std::shared_ptr<arrow::Buffer> numbers =
        columns::unwrap(arrow::AllocateBuffer(rows * sizeof(Number)));
    RunValidity validity(rows);
    for (Run run; validity.rows() < rows && next_run(rows - validity.rows(), run);) {
      const std::int64_t first = validity.rows();
      Number* const out = numbers->mutable_data_as<Number>() + first;
      validity.append(run);
      if (run.values == run.rows) {
        decode(run.values, out);
        continue;
      }
      std::fill_n(out, run.rows, 0);
      if (run.values == 0) continue;
      std::array<Number, run_rows> values;
      decode(run.values, values.data());
      columns::for_each_set_bit(
          validity.bits()->data(), first, run.rows,
          [out, value = values.data()](std::int64_t row) mutable { out[row] = *value++; });
    }
    if (validity.rows() == 0) return nullptr;
    return arrow::MakeArray(
        arrow::ArrayData::Make(type_, validity.rows(), {validity.bits(), numbers}, validity.nulls()));
  }

 private:
  using Stored = Type::c_type;

  void load_dictionary(const parquet::DictionaryPage& page) override {
    dictionary_ = decode_dictionary<Type>(page, page.data());
  }

  void decode(int count, Number* out) {
    if (has_indices()) {
      std::array<std::int32_t, run_rows> indices;
      decode_indices(count, dictionary_.size(), indices);
      const Stored* const entries = dictionary_.data();
      for (int i = 0; i < count; ++i) out[i] = entries[indices[i]];
    } else if constexpr (std::is_same_v<Stored, Number>) {
      decode_values<Type>(count, out);
    } else {
      std::array<Stored, run_rows> values;
      decode_values<Type>(count, values.data());
      std::copy_n(values.data(), count, out);
    }
  }

  std::shared_ptr<arrow::DataType> type_;
  std::vector<Stored> dictionary_;
};

}  // namespace

bool holds_numbers(const parquet::ColumnDescriptor& column, const arrow::DataType& type) {
  const parquet::Type::type stored = column.physical_type();
  const bool is_integer = stored == parquet::Type::INT32 || stored == parquet::Type::INT64;
  if (type.id() == arrow::Type::DECIMAL128) return is_integer;
  return (is_integer || stored == parquet::Type::FLOAT || stored == parquet::Type::DOUBLE) &&
         arrow::is_primitive(type.id()) && type.byte_width() == parquet::GetTypeByteSize(stored);
}

ColumnStream decode_numbers(std::unique_ptr<parquet::PageReader> pages,
                            const parquet::ColumnDescriptor& column, std::shared_ptr<arrow::DataType> type) {
  const bool is_decimal = type->id() == arrow::Type::DECIMAL128;
  const auto open = [&]<typename... Types> -> ColumnStream {
    return [decoder = std::make_unique<NumberDecoder<Types...>>(std::move(pages), column, std::move(type))](
               std::int64_t rows) { return decoder->next(rows); };
  };
  switch (column.physical_type()) {
    case parquet::Type::INT32:
      return is_decimal ? open.operator()<parquet::Int32Type, Int128>()
                        : open.operator()<parquet::Int32Type>();
    case parquet::Type::INT64:
      return is_decimal ? open.operator()<parquet::Int64Type, Int128>()
                        : open.operator()<parquet::Int64Type>();
    case parquet::Type::FLOAT:
      return open.operator()<parquet::FloatType>();
    default:
      return open.operator()<parquet::DoubleType>();
  }
}

}  // namespace calve::formats
