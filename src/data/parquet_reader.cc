#include "data/parquet_reader.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "data/arrow_io.h"
#include "data/parquet_footer.h"
#include "data/parquet_int96.h"
#include "data/parquet_statistics.h"

namespace calve::data {
namespace {

constexpr std::int64_t whole_file_bytes = 256 << 10;    // Up to here, a file takes one read.
constexpr std::int64_t whole_chunks_bytes = 4 << 20;    // Up to here, a row group takes one for each leaf.
constexpr std::int64_t stream_buffer_bytes = 64 << 10;  // Pages that are larger bypass it.
constexpr std::int64_t max_batch_rows = 64 << 10;
constexpr std::int64_t max_batch_bytes = 4 << 20;
constexpr std::int64_t parallel_batch_bytes = 256 << 10;  // Below it, waking a thread costs too much.
constexpr std::int64_t unmeasured_batch_bytes = 64 << 20;

/// What the streams of one file share. Immutable once the file is open.
struct Source {
  std::string path;
  ParquetUse use = ParquetUse::input;
  std::shared_ptr<arrow::io::RandomAccessFile> file;
  ParquetFooter footer;
  Int96Unit int96_unit = Int96Unit::micros;
  std::shared_ptr<ThreadPool> pool;
  std::int64_t batch_bytes = 0;
};

/// Runs `work`, and puts the file's name in what it throws.
template <typename Work>
auto naming(const Source& source, Work work) {
  const ErrorCode damage = source.use == ParquetUse::input ? ErrorCode::bad_input : ErrorCode::failed;
  const auto message = [&](const std::exception& error) {
    return cat("cannot read the Parquet file ", quote(source.path), ": ", printable(trim(error.what())));
  };
  try {
    return work();
  } catch (const Error& error) {
    throw_error(error.code() == ErrorCode::bad_input ? damage : error.code(), message(error));
  } catch (const parquet::ParquetException& error) {
    throw_error(damage, message(error));
  }
}

/// Decides, from its number of rows, whether to pass over a leaf's next data page.
using PageSkipper = std::function<bool(int leaf, std::int64_t rows)>;

struct SkippingRowGroup final : parquet::RowGroupReader::Contents {
  std::unique_ptr<parquet::PageReader> GetColumnPageReader(int leaf) override {
    auto pages = inner->GetColumnPageReader(leaf);
    pages->set_data_page_filter(
        [skip = skip, leaf](const parquet::DataPageStats& page) { return skip(leaf, page.num_values); });
    return pages;
  }
  const parquet::RowGroupMetaData* metadata() const override { return inner->metadata(); }
  const parquet::ReaderProperties* properties() const override { return &settings; }

  std::shared_ptr<parquet::RowGroupReader> inner;
  parquet::ReaderProperties settings;
  PageSkipper skip;
};

/// Arrow's reader has no setting for a page filter, so it is given a file that sets one.
struct SkippingFile final : parquet::ParquetFileReader::Contents {
  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int index) override {
    auto group = std::make_unique<SkippingRowGroup>();
    group->inner = inner->RowGroup(index);
    group->skip = skip;
    return std::make_shared<parquet::RowGroupReader>(std::move(group));
  }
  void Close() override { inner->Close(); }
  std::shared_ptr<parquet::FileMetaData> metadata() const override { return inner->metadata(); }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override {
    return inner->GetPageIndexReader();
  }
  parquet::BloomFilterReader& GetBloomFilterReader() override { return inner->GetBloomFilterReader(); }

  std::unique_ptr<parquet::ParquetFileReader> inner;
  PageSkipper skip;
};

parquet::ArrowReaderProperties arrow_settings() {
  parquet::ArrowReaderProperties settings(/*use_threads=*/false);
  settings.set_pre_buffer(false);
  settings.set_arrow_extensions_enabled(true);
  return settings;
}

std::unique_ptr<parquet::arrow::FileReader> open_decoder(const Source& source, bool streaming,
                                                         PageSkipper skip = {}) {
  parquet::ReaderProperties settings;
  settings.set_page_checksum_verification(true);
  if (streaming) {
    settings.enable_buffered_stream();
    settings.set_buffer_size(stream_buffer_bytes);
  }
  auto file = parquet::ParquetFileReader::Open(source.file, settings, source.footer.metadata);
  if (skip) {
    auto skipping = std::make_unique<SkippingFile>();
    skipping->inner = std::move(file);
    skipping->skip = std::move(skip);
    file = std::make_unique<parquet::ParquetFileReader>();
    file->Open(std::move(skipping));
  }
  return unwrap(
      parquet::arrow::FileReader::Make(arrow::default_memory_pool(), std::move(file), arrow_settings()));
}

/// One top-level column of a row group.
struct ColumnDecoder {
  std::vector<int> leaves;
  std::int64_t encoded_bytes = 0;  ///< Uncompressed.
  bool has_int96 = false;
  std::shared_ptr<arrow::Field> field;
  std::unique_ptr<arrow::RecordBatchReader> batches;

  /// Null at the end.
  [[nodiscard]] Column next(Int96Unit unit) const {
    Batch batch;
    const arrow::Status status = batches->ReadNext(&batch);
    if (status.detail()) throw_status(status);  // From the storage.
    if (!status.ok()) bad_input("column ", quote(field->name()), " is damaged: ", status.message());
    if (!batch) return nullptr;
    return has_int96 ? convert_int96(batch->column(0), *field, unit) : batch->column(0);
  }
};

/// Some leaves of one row group, a batch at a time.
class RowGroupDecoder {
 public:
  RowGroupDecoder(std::shared_ptr<const Source> source, int part, const std::vector<int>& leaves,
                  PageSkipper skip = {})
      : source_(std::move(source)) {
    const auto group = source_->footer.metadata->RowGroup(part);
    rows_left_ = group->num_rows();
    const std::int64_t stored_bytes = measure(*group, leaves);
    file_ = open_decoder(*source_, stored_bytes > whole_chunks_bytes, std::move(skip));
    file_->set_batch_size(batch_rows_);
    arrow::FieldVector fields;
    for (ColumnDecoder& column : columns_) {
      open_column(part, column);
      fields.push_back(column.field);
    }
    schema_ = arrow::schema(std::move(fields));
    largest_first_.resize(columns_.size());
    std::iota(largest_first_.begin(), largest_first_.end(), 0);
    std::ranges::sort(largest_first_, std::greater(), [&](int i) { return columns_[i].encoded_bytes; });
  }

  Batch next() {
    if (rows_left_ <= 0) return nullptr;
    const std::int64_t rows = std::min(batch_rows_, rows_left_);
    file_->set_batch_size(rows);
    Batch batch = gather(rows, rows * row_bytes_ >= parallel_batch_bytes,
                         [&](const ColumnDecoder& column) { return column.next(source_->int96_unit); });
    rows_left_ -= rows;
    if (rows_left_ > 0) set_row_bytes(arrow::util::TotalBufferSize(*batch) / rows);
    return batch;
  }

  /// A batch of what `decode` gives for each column.
  Batch gather(std::int64_t rows, bool in_parallel,
               const std::function<Column(const ColumnDecoder&)>& decode) {
    std::vector<Column> arrays(columns_.size());
    const auto decode_one = [&](std::size_t turn) {
      const ColumnDecoder& column = columns_[largest_first_[turn]];
      const Column& array = arrays[largest_first_[turn]] = decode(column);
      if (!array || array->length() != rows) {
        bad_input("column ", quote(column.field->name()), " has fewer rows than its row group");
      }
    };
    if (in_parallel) {
      source_->pool->parallel_for(columns_.size(), decode_one);
    } else {
      for (std::size_t turn = 0; turn < columns_.size(); ++turn) decode_one(turn);
    }
    return arrow::RecordBatch::Make(schema_, rows, std::move(arrays));
  }

 private:
  /// Groups the leaves into columns, chooses the first batch's size, and gives their size as stored.
  std::int64_t measure(const parquet::RowGroupMetaData& group, const std::vector<int>& leaves) {
    const parquet::SchemaDescriptor& schema = *group.schema();
    std::int64_t stored_bytes = 0;
    std::int64_t encoded_bytes = 0;
    std::int64_t longest_value_bytes = 1;
    for (const int leaf : leaves) {
      if (columns_.empty() || schema.GetColumnRoot(leaf) != schema.GetColumnRoot(columns_.back().leaves[0])) {
        columns_.emplace_back();
      }
      const auto chunk = group.ColumnChunk(leaf);
      const std::int64_t bytes = std::clamp<std::int64_t>(chunk->total_uncompressed_size(), 0, 1LL << 40);
      columns_.back().leaves.push_back(leaf);
      columns_.back().encoded_bytes += bytes;
      encoded_bytes += bytes;
      stored_bytes += std::clamp<std::int64_t>(chunk->total_compressed_size(), 0, 1LL << 40);
      if (chunk->type() == parquet::Type::BYTE_ARRAY)
        longest_value_bytes = std::max(longest_value_bytes, bytes);
    }
    set_row_bytes(std::max(encoded_bytes / std::max<std::int64_t>(rows_left_, 1), std::ssize(leaves) * 8));
    // A dictionary hides how large the decoded values are, so the first batch is a cautious one.
    batch_rows_ =
        std::min(batch_rows_, std::max<std::int64_t>(unmeasured_batch_bytes / longest_value_bytes, 128));
    return stored_bytes;
  }

  void set_row_bytes(std::int64_t bytes) {
    row_bytes_ = std::max<std::int64_t>(bytes, 1);
    batch_rows_ = std::clamp<std::int64_t>(source_->batch_bytes / row_bytes_, 1, max_batch_rows);
  }

  void open_column(int part, ColumnDecoder& column) {
    column.batches = unwrap(file_->GetRecordBatchReader({part}, column.leaves));
    column.field = column.batches->schema()->field(0);
    std::vector<int> int96;
    for (int i = 0; i < std::ssize(column.leaves); ++i) {
      if (std::ranges::binary_search(source_->footer.int96_leaves, column.leaves[i])) int96.push_back(i);
    }
    column.has_int96 = !int96.empty();
    if (column.has_int96) {
      column.field =
          column.field->WithType(with_timestamps(column.field->type(), int96, source_->int96_unit));
    }
  }

  std::shared_ptr<const Source> source_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::vector<ColumnDecoder> columns_;
  std::vector<int> largest_first_;
  std::shared_ptr<arrow::Schema> schema_;
  std::int64_t rows_left_ = 0;
  std::int64_t row_bytes_ = 1;
  std::int64_t batch_rows_ = 1;
};

/// Follows the pages of a flat column, and works out where the wanted rows lie among those that are kept.
struct PageChooser {
  std::span<const std::int64_t> wanted;
  std::vector<std::int64_t> indices;
  std::int64_t seen_rows = 0;
  std::int64_t skipped_rows = 0;

  bool skip(std::int64_t rows) {
    seen_rows += rows;
    const std::size_t before = indices.size();
    while (indices.size() < wanted.size() && wanted[indices.size()] < seen_rows) {
      indices.push_back(wanted[indices.size()] - skipped_rows);
    }
    if (indices.size() == before) skipped_rows += rows;
    return indices.size() == before;
  }
};

/// The column's values at `count` ascending indices. `indices` may grow as the column is decoded.
Column values_at(const ColumnDecoder& column, Int96Unit unit, const std::vector<std::int64_t>& indices,
                 std::size_t count) {
  std::vector<Column> pieces;
  std::int64_t first = 0;
  for (std::size_t done = 0; done < count;) {
    const Column values = column.next(unit);
    if (!values) return nullptr;
    std::vector<std::int64_t> inside;
    for (; done < indices.size() && indices[done] < first + values->length(); ++done) {
      inside.push_back(indices[done] - first);
    }
    first += values->length();
    if (inside.empty()) continue;
    pieces.push_back(
        take(values, std::make_shared<arrow::Int64Array>(std::ssize(inside), arrow::Buffer::Wrap(inside))));
  }
  return pieces.size() == 1 ? pieces[0] : unwrap(arrow::Concatenate(pieces));
}

class Reader final : public ParquetReader {
 public:
  explicit Reader(const std::shared_ptr<Source>& source) : source_(source) {
    const parquet::FileMetaData& metadata = *source->footer.metadata;
    // The footer's own total is not used: some writers left it at 0.
    for (int part = 0; part < metadata.num_row_groups(); ++part) {
      part_rows_.push_back(metadata.RowGroup(part)->num_rows());
      if (part_rows_.back() < 0) bad_input("row group ", part, " claims ", part_rows_.back(), " rows");
    }
    if (source->use == ParquetUse::table_file) {
      source->int96_unit = Int96Unit::micros_floor;
    } else if (starts_with_nanoseconds()) {
      source->int96_unit = Int96Unit::nanos;
    }
    check(parquet::arrow::FromParquetSchema(metadata.schema(), arrow_settings(), &schema_));
    if (source->footer.int96_leaves.empty()) return;
    const auto row = arrow::struct_(schema_->fields());
    schema_ = arrow::schema(with_timestamps(row, source->footer.int96_leaves, source->int96_unit)->fields());
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }
  std::vector<std::int64_t> part_rows() const override { return part_rows_; }

  BatchStream read(int part, const std::vector<int>& columns) const override {
    std::vector<int> leaves;
    int next_leaf = 0;
    for (int column = 0; column < schema_->num_fields(); ++column) {
      const bool wanted = std::ranges::binary_search(columns, column);
      for (int left = leaf_count(*schema_->field(column)->type()); left > 0; --left, ++next_leaf) {
        if (wanted) leaves.push_back(next_leaf);
      }
    }
    return read_leaves(part, leaves);
  }

  BatchStream read_leaves(int part, const std::vector<int>& leaves) const override {
    return [source = source_, part, leaves, decoder = std::unique_ptr<RowGroupDecoder>()]() mutable {
      return naming(*source, [&] {
        if (!decoder) decoder = std::make_unique<RowGroupDecoder>(source, part, leaves);
        return decoder->next();
      });
    };
  }

  Batch read_rows(int part, const std::vector<int>& leaves,
                  std::span<const std::int64_t> rows) const override {
    const parquet::SchemaDescriptor& schema = *source_->footer.metadata->schema();
    const auto is_flat = [&](int leaf) {
      return schema.GetColumnRoot(leaf)->is_primitive() && schema.Column(leaf)->max_repetition_level() == 0;
    };
    std::vector<PageChooser> choosers(schema.num_columns(), {.wanted = rows});
    const std::vector<std::int64_t> unmoved(rows.begin(), rows.end());
    return naming(*source_, [&] {
      RowGroupDecoder decoder(source_, part, leaves, [&](int leaf, std::int64_t page_rows) {
        return is_flat(leaf) && choosers[leaf].skip(page_rows);
      });
      return decoder.gather(std::ssize(rows), true, [&](const ColumnDecoder& column) {
        const int leaf = column.leaves[0];
        return values_at(column, source_->int96_unit, is_flat(leaf) ? choosers[leaf].indices : unmoved,
                         rows.size());
      });
    });
  }

  ColumnRange range(int part, int leaf, const Type& type) const override {
    const parquet::FileMetaData& metadata = *source_->footer.metadata;
    if (std::ranges::binary_search(source_->footer.int96_leaves, leaf)) return {};
    return naming(*source_, [&] {
      return chunk_range(*metadata.RowGroup(part)->ColumnChunk(leaf), *metadata.schema()->Column(leaf), type);
    });
  }

 private:
  [[nodiscard]] bool starts_with_nanoseconds() const {
    const auto& leaves = source_->footer.int96_leaves;
    if (leaves.empty() || part_rows_.empty()) return false;
    const auto file = open_decoder(*source_, true);
    file->set_batch_size(4096);
    return std::ranges::any_of(leaves, [&](int leaf) {
      const Batch first = unwrap(unwrap(file->GetRecordBatchReader({0}, {leaf}))->Next());
      return first && has_nanoseconds(*first->column(0));
    });
  }

  std::shared_ptr<const Source> source_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<std::int64_t> part_rows_;
};

}  // namespace

std::shared_ptr<ParquetReader> open_parquet(std::shared_ptr<storage::InputFile> file, std::string_view path,
                                            ParquetUse use, const Resources& resources) {
  const auto source = std::make_shared<Source>(Source{
      .path = std::string(path),
      .use = use,
      .pool = resources.pool,
      .batch_bytes = std::clamp(resources.memory_bytes / 16, parallel_batch_bytes, max_batch_bytes),
  });
  const std::int64_t size_bytes = file->size();
  source->file = as_arrow(std::move(file));
  return naming(*source, [&] {
    if (size_bytes <= whole_file_bytes) {
      source->file = std::make_shared<arrow::io::BufferReader>(unwrap(source->file->ReadAt(0, size_bytes)));
    }
    source->footer = read_footer(*source->file);
    return std::make_shared<Reader>(source);
  });
}

}  // namespace calve::data
