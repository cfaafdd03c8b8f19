#include "formats/parquet/read/row_group.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"
#include "formats/arrow_io.h"
#include "formats/parquet/read/flat_columns.h"
#include "formats/parquet/read/page_choice.h"
#include "storage/ranges.h"

namespace calve::formats {
namespace {

constexpr std::int64_t whole_chunks_bytes = 1 << 20;    // Smaller row groups take one read for each leaf.
constexpr std::int64_t stream_buffer_bytes = 32 << 10;  // Pages that are larger bypass it.
constexpr std::int64_t max_batch_rows = 64 << 10;
constexpr std::int64_t parallel_batch_bytes = 256 << 10;  // For less, waking a thread costs too much.
constexpr std::int64_t unmeasured_batch_bytes = 64 << 20;
constexpr std::int64_t max_page_gap_bytes = 16 << 10;

/// By leaf, for the flat ones.
using PageChoices = std::map<int, PageChoice>;

struct SkippingRowGroup final : parquet::RowGroupReader::Contents {
  std::unique_ptr<parquet::PageReader> GetColumnPageReader(int leaf) override {
    const auto found = choices->find(leaf);
    if (found == choices->end()) return inner->GetColumnPageReader(leaf);
    PageChoice& choice = found->second;
    auto pages =
        choice.ranges().empty() ? inner->GetColumnPageReader(leaf) : read_pages(leaf, choice.ranges());
    pages->set_data_page_filter(
        [&choice](const parquet::DataPageStats& page) { return choice.skips(page.num_values); });
    return pages;
  }
  std::unique_ptr<parquet::PageReader> read_pages(int leaf, const std::vector<storage::Range>& ranges) {
    const auto chunk = inner->metadata()->ColumnChunk(leaf);
    const std::shared_ptr<storage::InputFile> bytes = storage::joined(file, ranges);
    return parquet::PageReader::Open(settings.GetStream(as_arrow(bytes), 0, bytes->size()),
                                     chunk->num_values(), chunk->compression(), settings,
                                     *inner->metadata()->schema()->Column(leaf));
  }
  const parquet::RowGroupMetaData* metadata() const override { return inner->metadata(); }
  const parquet::ReaderProperties* properties() const override { return &settings; }

  std::shared_ptr<parquet::RowGroupReader> inner;
  parquet::ReaderProperties settings;
  std::shared_ptr<storage::InputFile> file;
  PageChoices* choices = nullptr;
};

/// Arrow's reader has no setting for a page filter, so it is given a file that sets one.
struct SkippingFile final : parquet::ParquetFileReader::Contents {
  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int index) override {
    auto group = std::make_unique<SkippingRowGroup>();
    group->inner = inner->RowGroup(index);
    group->settings = settings;
    group->file = file;
    group->choices = choices;
    return std::make_shared<parquet::RowGroupReader>(std::move(group));
  }
  void Close() override { inner->Close(); }
  std::shared_ptr<parquet::FileMetaData> metadata() const override { return inner->metadata(); }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override {
    return inner->GetPageIndexReader();
  }
  parquet::BloomFilterReader& GetBloomFilterReader() override { return inner->GetBloomFilterReader(); }

  std::unique_ptr<parquet::ParquetFileReader> inner;
  parquet::ReaderProperties settings;
  std::shared_ptr<storage::InputFile> file;
  PageChoices* choices = nullptr;
};

parquet::ArrowReaderProperties arrow_settings() {
  parquet::ArrowReaderProperties settings(/*use_threads=*/false);
  settings.set_pre_buffer(false);
  settings.set_arrow_extensions_enabled(true);
  return settings;
}

std::unique_ptr<parquet::arrow::FileReader> open_decoder(const ParquetSource& source, bool streaming,
                                                         PageChoices* choices) {
  parquet::ReaderProperties settings;
  settings.set_page_checksum_verification(true);
  if (streaming) {
    settings.enable_buffered_stream();
    settings.set_buffer_size(stream_buffer_bytes);
  }
  auto file = parquet::ParquetFileReader::Open(source.file, settings, source.footer.metadata);
  if (choices != nullptr) {
    auto skipping = std::make_unique<SkippingFile>();
    skipping->inner = std::move(file);
    skipping->settings = settings;
    skipping->file = source.stored_bytes;
    skipping->choices = choices;
    file = std::make_unique<parquet::ParquetFileReader>();
    file->Open(std::move(skipping));
  }
  return columns::unwrap(
      parquet::arrow::FileReader::Make(arrow::default_memory_pool(), std::move(file), arrow_settings()));
}

/// One top-level column of a row group.
struct ColumnDecoder {
  std::vector<int> leaves;
  std::int64_t encoded_bytes = 0;  ///< Uncompressed.
  std::shared_ptr<arrow::Field> field;
  ColumnStream next;
};

bool is_flat(const parquet::SchemaDescriptor& schema, int leaf) {
  return schema.GetColumnRoot(leaf)->is_primitive() && schema.Column(leaf)->max_repetition_level() == 0;
}

storage::Range chunk_bytes(const parquet::ColumnChunkMetaData& chunk) {
  const auto plausible = [](std::int64_t bytes) { return std::clamp<std::int64_t>(bytes, 0, 1LL << 60); };
  std::int64_t begin = plausible(chunk.data_page_offset());
  if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0)
    begin = std::min(begin, chunk.dictionary_page_offset());
  return {begin, begin + plausible(chunk.total_compressed_size())};
}

void check_decoded(const arrow::Status& status) {
  if (status.IsOutOfMemory()) columns::throw_status(status);
  if (!status.ok()) bad_input(status.message());
}

class RowGroupDecoder {
 public:
  RowGroupDecoder(const ParquetSource& source, int part, const std::vector<int>& leaves,
                  PageChoices* choices = nullptr)
      : source_(source) {
    const auto group = source_.footer.metadata->RowGroup(part);
    rows_left_ = group->num_rows();
    const std::int64_t stored_bytes = measure(*group, leaves);
    if (source_.is_remote) fetch_ahead(*group, leaves, choices);
    file_ = open_decoder(source_, stored_bytes > whole_chunks_bytes, choices);
    file_->set_batch_size(batch_rows_);
    arrow::FieldVector fields;
    for (ColumnDecoder& column : columns_) {
      if (!open_flat(part, column)) open_column(part, column);
      fields.push_back(column.field);
    }
    schema_ = arrow::schema(std::move(fields));
    largest_first_.resize(columns_.size());
    std::iota(largest_first_.begin(), largest_first_.end(), 0);
    std::ranges::sort(largest_first_, std::greater(), [&](int i) { return columns_[i].encoded_bytes; });
  }

  [[nodiscard]] std::int64_t batch_rows() const { return batch_rows_; }

  Batch next() {
    if (rows_left_ <= 0) return nullptr;
    // The batches are of equal size, so that the last is not tiny.
    const std::int64_t batches = 1 + ((rows_left_ - 1) / batch_rows_);
    const std::int64_t rows = 1 + ((rows_left_ - 1) / batches);
    file_->set_batch_size(rows);
    Batch batch = gather(rows, rows * row_bytes_ >= parallel_batch_bytes,
                         [&](ColumnDecoder& column) { return column.next(rows); });
    rows_left_ -= rows;
    if (rows_left_ > 0) set_row_bytes(arrow::util::TotalBufferSize(*batch) / rows);
    return batch;
  }

  /// Calls `decode` for each column, largest first, and returns the results as a batch.
  Batch gather(std::int64_t rows, bool in_parallel, const std::function<Column(ColumnDecoder&)>& decode) {
    std::vector<Column> arrays(columns_.size());
    const auto decode_one = [&](std::size_t turn) {
      ColumnDecoder& column = columns_[largest_first_[turn]];
      try {
        const Column& array = arrays[largest_first_[turn]] = decode(column);
        if (!array || array->length() != rows) bad_input("it has fewer values than its row group has rows");
      } catch (const Error& error) {
        throw_error(error.code(), cat("column ", quote(column.field->name()), ": ", error.what()));
      } catch (const parquet::ParquetException& error) {
        bad_input("column ", quote(column.field->name()), ": ", error.what());
      }
    };
    if (in_parallel) {
      source_.pool->parallel_for(columns_.size(), decode_one);
    } else {
      for (std::size_t turn = 0; turn < columns_.size(); ++turn) decode_one(turn);
    }
    return arrow::RecordBatch::Make(schema_, rows, std::move(arrays));
  }

 private:
  void fetch_ahead(const parquet::RowGroupMetaData& group, const std::vector<int>& leaves,
                   const PageChoices* choices) {
    std::vector<storage::Range> ranges;
    for (const int leaf : leaves) {
      if (choices != nullptr && choices->contains(leaf) && !choices->at(leaf).ranges().empty()) {
        ranges.append_range(choices->at(leaf).ranges());
      } else {
        ranges.push_back(chunk_bytes(*group.ColumnChunk(leaf)));
      }
    }
    const std::int64_t budget_bytes = 8 * source_.batch_bytes;
    source_.stored_bytes =
        choices != nullptr
            ? storage::coalesced(source_.stored_bytes, std::move(ranges), budget_bytes, max_page_gap_bytes)
            : storage::coalesced(source_.stored_bytes, std::move(ranges), budget_bytes);
    source_.file = as_arrow(source_.stored_bytes);
  }

  /// Groups the leaves into columns and chooses the size of the first batch. Returns the leaves' compressed
  /// size.
  std::int64_t measure(const parquet::RowGroupMetaData& group, const std::vector<int>& leaves) {
    const parquet::SchemaDescriptor& schema = *group.schema();
    const auto plausible = [](std::int64_t bytes) { return std::clamp<std::int64_t>(bytes, 0, 1LL << 40); };
    std::int64_t stored_bytes = 0;
    std::int64_t encoded_bytes = 0;
    std::int64_t longest_value_bytes = 1;
    for (const int leaf : leaves) {
      if (columns_.empty() || schema.GetColumnRoot(leaf) != schema.GetColumnRoot(columns_.back().leaves[0])) {
        columns_.emplace_back();
      }
      const auto chunk = group.ColumnChunk(leaf);
      const std::int64_t bytes = plausible(chunk->total_uncompressed_size());
      columns_.back().leaves.push_back(leaf);
      columns_.back().encoded_bytes += bytes;
      encoded_bytes += bytes;
      stored_bytes += plausible(chunk->total_compressed_size());
      if (chunk->type() == parquet::Type::BYTE_ARRAY)
        longest_value_bytes = std::max(longest_value_bytes, bytes);
    }
    least_row_bytes_ =
        std::max(encoded_bytes / std::max<std::int64_t>(rows_left_, 1), std::ssize(leaves) * 8);
    set_row_bytes(0);
    // Dictionary encoding hides how large the decoded values are, so the first batch is kept small.
    batch_rows_ =
        std::min(batch_rows_, std::max<std::int64_t>(unmeasured_batch_bytes / longest_value_bytes, 256));
    return stored_bytes;
  }

  void set_row_bytes(std::int64_t bytes) {
    row_bytes_ = std::max(bytes, least_row_bytes_);
    batch_rows_ = std::clamp<std::int64_t>(source_.batch_bytes / row_bytes_, 1, max_batch_rows);
  }

  bool open_flat(int part, ColumnDecoder& column) {
    const parquet::SchemaDescriptor& schema = *source_.footer.metadata->schema();
    const int leaf = column.leaves[0];
    if (!is_flat(schema, leaf)) return false;
    column.field = file_->manifest().column_index_to_field.at(leaf)->field;
    const parquet::ColumnDescriptor& stored = *schema.Column(leaf);
    const bool has_numbers = holds_numbers(stored, *column.field->type());
    if (!has_numbers && !holds_strings(stored, *column.field->type())) return false;
    column.next = (has_numbers ? decode_numbers : decode_strings)(
        file_->parquet_reader()->RowGroup(part)->GetColumnPageReader(leaf), stored, column.field->type());
    return true;
  }

  void open_column(int part, ColumnDecoder& column) {
    auto batches = columns::unwrap(file_->GetRecordBatchReader({part}, column.leaves));
    column.field = batches->schema()->field(0);
    std::vector<int> int96;
    for (int i = 0; source_.int96_unit && i < std::ssize(column.leaves); ++i) {
      if (std::ranges::binary_search(source_.footer.int96_leaves, column.leaves[i])) int96.push_back(i);
    }
    const auto unit = int96.empty() ? std::nullopt : source_.int96_unit;
    if (unit) column.field = column.field->WithType(with_timestamps(column.field->type(), int96, *unit));
    // Arrow takes the number of rows from `file_`.
    column.next = [batches = std::move(batches), type = column.field->type(), unit](std::int64_t) -> Column {
      Batch batch;
      check_decoded(batches->ReadNext(&batch));
      if (!batch) return nullptr;
      return unit ? convert_int96(batch->column(0), type, *unit) : batch->column(0);
    };
  }

  ParquetSource source_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::vector<ColumnDecoder> columns_;
  std::vector<int> largest_first_;
  std::shared_ptr<arrow::Schema> schema_;
  std::int64_t rows_left_ = 0;
  std::int64_t least_row_bytes_ = 1;
  std::int64_t row_bytes_ = 1;
  std::int64_t batch_rows_ = 1;
};

/// Returns the column's values at `count` ascending indices. `indices` may grow as the column is decoded.
Column values_at(ColumnDecoder& column, std::int64_t batch_rows, const std::vector<std::int64_t>& indices,
                 std::size_t count) {
  std::vector<Column> pieces;
  std::int64_t first = 0;
  for (std::size_t done = 0; done < count;) {
    const Column values = column.next(batch_rows);
    if (!values) return nullptr;
    std::vector<std::int64_t> inside;
    for (; done < indices.size() && indices[done] < first + values->length(); ++done) {
      inside.push_back(indices[done] - first);
    }
    first += values->length();
    if (inside.empty()) continue;
    pieces.push_back(columns::take(
        values, std::make_shared<arrow::Int64Array>(std::ssize(inside), arrow::Buffer::Wrap(inside))));
  }
  return pieces.size() == 1 ? pieces[0] : columns::unwrap(arrow::Concatenate(pieces));
}

}  // namespace

std::shared_ptr<arrow::Schema> decoded_schema(const ParquetSource& source) {
  std::shared_ptr<arrow::Schema> schema;
  check_decoded(
      parquet::arrow::FromParquetSchema(source.footer.metadata->schema(), arrow_settings(), &schema));
  if (source.footer.int96_leaves.empty() || !source.int96_unit) return schema;
  const auto row = arrow::struct_(schema->fields());
  return arrow::schema(with_timestamps(row, source.footer.int96_leaves, *source.int96_unit)->fields());
}

BatchStream decode_row_group(const ParquetSource& source, int part, const std::vector<int>& leaves) {
  return [decoder = std::make_unique<RowGroupDecoder>(source, part, leaves)] { return decoder->next(); };
}

Batch decode_rows(const ParquetSource& source, int part, const std::vector<int>& leaves,
                  std::span<const std::int64_t> rows) {
  const parquet::SchemaDescriptor& schema = *source.footer.metadata->schema();
  const auto group = source.footer.metadata->RowGroup(part);
  const bool is_large = columns::unwrap(source.file->GetSize()) > whole_file_bytes;
  PageChoices choices;
  for (const int leaf : leaves) {
    if (!is_flat(schema, leaf)) continue;
    PageChoice& choice = choices.try_emplace(leaf, rows).first->second;
    const auto chunk = group->ColumnChunk(leaf);
    if (is_large) choice.use_offset_index(source, *chunk, chunk_bytes(*chunk), group->num_rows());
  }
  const std::vector<std::int64_t> unmoved(rows.begin(), rows.end());
  RowGroupDecoder decoder(source, part, leaves, &choices);
  return decoder.gather(std::ssize(rows), true, [&](ColumnDecoder& column) {
    const auto choice = choices.find(column.leaves[0]);
    Column values = values_at(column, decoder.batch_rows(),
                              choice != choices.end() ? choice->second.indices() : unmoved, rows.size());
    column.next = nullptr;
    return values;
  });
}

}  // namespace calve::formats
