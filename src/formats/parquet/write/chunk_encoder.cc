#include "formats/parquet/write/chunk_encoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "formats/parquet/thrift_writer.h"

namespace calve::formats::parquet_write {
namespace {

/// The number of rows that are shredded at a time, small enough to stay in the CPU cache.
constexpr std::int64_t step_rows = 4096;
/// The number of pages that are compressed in parallel, so that one large column can use several cores.
constexpr std::size_t pages_at_once = 8;
/// The column index shortens a page's bounds to far less, so the rest of a large value need not be kept.
constexpr std::size_t kept_bound_bytes = 1024;
/// One plain page in so many is compressed by search, to show what the others should come to.
constexpr std::size_t pages_per_search = 16;
constexpr std::int64_t min_keys_for_bloom_filter = 500'000;

/// In a version 1 page, the levels are prefixed with their length.
std::int64_t append_levels(std::string& out, const std::vector<std::uint8_t>& levels, int max_level,
                           std::int64_t slots, bool with_length) {
  if (max_level == 0) return 0;
  const std::size_t start = out.size();
  if (with_length) out.append(4, '\0');
  const int bits = std::bit_width(static_cast<unsigned>(max_level));
  if (levels.empty()) {
    append_run(out, max_level, slots, bits);
  } else {
    append_hybrid(out, levels, bits);
  }
  if (with_length) {
    const auto length = static_cast<std::int32_t>(out.size() - start - 4);
    std::memcpy(out.data() + start, &length, 4);
  }
  return out.size() - start;
}

std::string page_header(const Page& page, std::int64_t compressed_size) {
  std::string out;
  {
    ThriftWriter header(out);
    header.i32(1, page.type).i32(2, page.bytes.size()).i32(3, compressed_size);
    if (page.type == PageType::data) {
      header.child(5)
          .i32(1, page.summary.slots)
          .i32(2, page.encoding)
          .i32(3, Encoding::rle)
          .i32(4, Encoding::rle);
    } else if (page.type == PageType::dictionary) {
      header.child(7).i32(1, page.summary.slots).i32(2, page.encoding);
    } else {
      ThriftWriter data = header.child(8);
      data.i32(1, page.summary.slots).i32(2, page.summary.nulls).i32(3, page.rows).i32(4, page.encoding);
      data.i32(5, page.definition_bytes).i32(6, page.repetition_bytes);
    }
  }
  return out;
}

/// The part of a page that is compressed.
std::string_view body_of(const Page& page) {
  return std::string_view(page.bytes)
      .substr(page.type == PageType::data_v2 ? page.repetition_bytes + page.definition_bytes : 0);
}

/// Returns the bytes that the page had before.
std::string compress_with_header(Page& page, const Settings& settings) {
  const std::string_view body = body_of(page);
  const std::size_t levels = page.bytes.size() - body.size();
  const std::string_view compressed = compress_page(settings, body, page.stride);
  const std::string header = page_header(page, levels + compressed.size());
  page.plain_size = header.size() + page.bytes.size();
  std::string stored;
  stored.reserve(header.size() + levels + compressed.size());
  stored.append(header).append(page.bytes, 0, levels).append(compressed);
  page.stored_size = std::ssize(stored);
  return std::exchange(page.bytes, std::move(stored));
}

}  // namespace

ChunkEncoder::ChunkEncoder(const columns::Leaf& leaf, const Settings& settings, const ColumnSettings& column,
                           ThreadPool* pool)
    : leaf_(leaf),
      settings_(settings),
      pool_(pool),
      uses_dictionary_(column.dictionary),
      dictionary_(leaf.width),
      is_key_(column.is_key),
      values_(leaf.width) {
  if (column.bloom) bloom_.emplace(*column.bloom);
}

void ChunkEncoder::append(const arrow::ArrayData& column, std::int64_t first_row, std::int64_t rows,
                          std::int64_t row_bytes) {
  columns::Shredder shredder;
  const std::int64_t most_rows = std::clamp<std::int64_t>(settings_.page_bytes / 4 / row_bytes, 1, step_rows);
  for (const std::int64_t end = first_row + rows; first_row < end;) {
    const std::int64_t step = std::min({end - first_row, most_rows, settings_.page_rows - page_rows_});
    add(shredder.shred(leaf_, column, first_row, step));
    first_row += step;
    page_rows_ += step;
    if (page_rows_ >= settings_.page_rows || open_page_bytes() >= settings_.page_bytes) end_page();
    if (chunk_.pages.size() - compressed_pages_ >= pages_at_once) compress_pages();
  }
  compress_pages();
}

void ChunkEncoder::add(const columns::Shredded& shredded) {
  const columns::LeafValues& values = shredded.values;
  if (shredded.repetition != nullptr) {
    repetition_.insert(repetition_.end(), shredded.repetition, shredded.repetition + shredded.slots);
  }
  if (values.count < shredded.slots) {
    definition_.resize(page_slots_, leaf_.max_definition);
    definition_.insert(definition_.end(), shredded.definition, shredded.definition + shredded.slots);
  } else if (!definition_.empty()) {
    definition_.resize(page_slots_ + shredded.slots, leaf_.max_definition);
  }
  page_slots_ += shredded.slots;
  if (!uses_dictionary_) {
    values_.append(values);
    return;
  }
  indices_.resize(indices_.size() + values.count);
  dictionary_.encode(values, indices_.data() + indices_.size() - values.count);
  // If over 98% of the first values are distinct, a dictionary will not pay off.
  const columns::PlainValues& entries = dictionary_.entries();
  const bool nearly_unique = chunk_.pages.empty() && std::ssize(indices_) >= step_rows &&
                             entries.count() * 50 > std::ssize(indices_) * 49;
  if (nearly_unique || std::ssize(entries.bytes()) > settings_.dictionary_bytes) fall_back_to_plain();
}

void ChunkEncoder::fall_back_to_plain() {
  const columns::LeafValues entries = dictionary_.entries().view();
  values_.append(entries, indices_);
  indices_ = std::vector<std::uint32_t>();
  dictionary_.freeze(entries_in_use_);
  uses_dictionary_ = false;
}

int ChunkEncoder::index_bits() const {
  return std::bit_width(
      static_cast<std::uint64_t>(std::max<std::int64_t>(dictionary_.entries().count(), 2) - 1));
}

bool ChunkEncoder::dictionary_saves_space() const {
  const columns::PlainValues& entries = dictionary_.entries();
  if (indices_.empty()) return false;
  constexpr std::int64_t header_bytes = 24;
  const std::int64_t plain_bytes = std::ssize(entries.bytes()) * std::ssize(indices_) / entries.count();
  return header_bytes + std::ssize(entries.bytes()) + (std::ssize(indices_) * index_bits() / 8) < plain_bytes;
}

std::int64_t ChunkEncoder::open_page_bytes() const {
  const std::int64_t level_bytes = (definition_.size() + repetition_.size()) / 8;
  const std::int64_t value_bytes =
      values_.bytes().size() / (leaf_.physical == columns::Physical::boolean ? 8 : 1);
  return level_bytes + value_bytes + (std::ssize(indices_) * index_bits() / 8);
}

void ChunkEncoder::add_to_bloom_filter(const columns::LeafValues& values) {
  if (bloom_) bloom_->add(values);
  if (is_key_) BloomFilter::hash(values, key_hashes_);
}

// A small chunk is as quickly read, and bounds find the keys of one that is sorted.
bool ChunkEncoder::key_filter_pays() const {
  if (uses_dictionary_ || std::ssize(key_hashes_) < min_keys_for_bloom_filter) return false;
  const auto overlap = [&](const Page& page, const Page& next) {
    const std::string& upper = page.summary.upper;
    const std::string& lower = next.summary.lower;
    if (!page.summary.has_bounds || !next.summary.has_bounds) return false;
    if (leaf_.type.id != TypeId::int64) return lower < upper;
    return load_little_endian<std::int64_t>(lower.data()) < load_little_endian<std::int64_t>(upper.data());
  };
  return leaf_.type.id == TypeId::uuid ||
         std::ranges::adjacent_find(chunk_.pages, overlap) != chunk_.pages.end();
}

void ChunkEncoder::encode_indices(Page& page) {
  page.encoding = Encoding::dictionary;
  page.bytes += static_cast<char>(index_bits());
  append_hybrid(page.bytes, indices_, index_bits());

  // The bounds and the bloom filter need each distinct value only once.
  const columns::LeafValues entries = dictionary_.entries().view();
  entries_in_use_ = entries.count;
  std::vector<std::uint8_t> uses(entries.count);
  for (std::uint8_t* const marks = uses.data(); const std::uint32_t index : indices_) marks[index] = 1;
  std::vector<std::uint32_t> used(entries.count + 1);
  std::size_t count = 0;
  for (std::int64_t i = 0; i < entries.count; ++i) {
    used[count] = i;
    count += uses[i];
  }
  columns::PlainValues distinct(leaf_.width);
  distinct.append(entries, std::span(used).first(count));
  columns::add_values(page.summary, leaf_, distinct.view());
  add_to_bloom_filter(distinct.view());
  if (page.summary.nans > 0) {
    columns::PlainValues all(leaf_.width);
    all.append(entries, indices_);
    page.summary.nans = 0;
    columns::add_values(page.summary, leaf_, all.view());
  }
}

void ChunkEncoder::plan_compression(Page& page) {
  const std::size_t size = values_.bytes().size();
  const bool is_even = page.encoding == Encoding::plain && leaf_.physical != columns::Physical::boolean &&
                       size > 0 && size % values_.count() == 0;
  const std::size_t value_bytes = is_even ? size / values_.count() : 0;
  if (plain_pages_++ % pages_per_search != 0) {
    if (value_bytes == stride_.bytes) page.stride = stride_;
  } else if (is_even) {
    const std::string plain = compress_with_header(page, settings_);
    stride_ = choose_stride(settings_, plain, value_bytes, page.bytes.size());
  } else {
    stride_ = {};
  }
}

void ChunkEncoder::end_page() {
  if (page_rows_ == 0) return;
  if (uses_dictionary_ && chunk_.pages.empty() && !dictionary_saves_space()) fall_back_to_plain();
  Page page{.type = settings_.version2 ? PageType::data_v2 : PageType::data, .rows = page_rows_};
  page.summary.slots = page_slots_;
  page.summary.nulls = page_slots_ - values_.count() - std::ssize(indices_);
  page.bytes.reserve(open_page_bytes() + (page_slots_ / 16) + 64);
  page.repetition_bytes =
      append_levels(page.bytes, repetition_, leaf_.max_repetition, page_slots_, !settings_.version2);
  page.definition_bytes =
      append_levels(page.bytes, definition_, leaf_.max_definition, page_slots_, !settings_.version2);
  if (uses_dictionary_) {
    encode_indices(page);
  } else {
    page.encoding = append_values(page.bytes, leaf_.physical, values_, settings_.version2);
    columns::add_values(page.summary, leaf_, values_.view());
    add_to_bloom_filter(values_.view());
    plan_compression(page);
  }
  columns::add_summary(chunk_.summary, leaf_, page.summary);
  if (leaf_.width == 0) {
    for (std::string* bound : {&page.summary.lower, &page.summary.upper}) {
      if (bound->size() > kept_bound_bytes) std::string(*bound, 0, kept_bound_bytes).swap(*bound);
    }
  }
  chunk_.pages.push_back(std::move(page));
  page_rows_ = page_slots_ = 0;
  definition_.clear();
  repetition_.clear();
  indices_.clear();
  values_.truncate(0);
}

void ChunkEncoder::compress_pages() {
  const std::span<Page> pages = std::span(chunk_.pages).subspan(compressed_pages_);
  const auto compress = [&](std::size_t i) {
    if (pages[i].stored_size == 0) compress_with_header(pages[i], settings_);
  };
  if (pool_ != nullptr && pages.size() > 1 && pages[0].bytes.size() > (64U << 10)) {
    pool_->parallel_for(pages.size(), compress);
  } else {
    for (std::size_t i = 0; i < pages.size(); ++i) compress(i);
  }
  for (const Page& page : pages) {
    compressed_bytes_ += std::ssize(page.bytes);
    uncompressed_bytes_ += page.plain_size;
    bounds_bytes_ += page.summary.lower.size() + page.summary.upper.size();
  }
  compressed_pages_ = chunk_.pages.size();
}

void ChunkEncoder::flush_pages() {
  end_page();
  compress_pages();
}

Chunk ChunkEncoder::finish() {
  flush_pages();
  if (key_filter_pays()) chunk_.bloom_filter = BloomFilter::of_hashes(key_hashes_);
  if (entries_in_use_ > 0) {
    Page page{.type = PageType::dictionary,
              .summary = {.slots = entries_in_use_},
              .bytes = std::string(dictionary_.entries().bytes())};
    compress_with_header(page, settings_);
    chunk_.pages.insert(chunk_.pages.begin(), std::move(page));
  }
  if (bloom_) chunk_.bloom_filter = bloom_->finish();
  return std::move(chunk_);
}

std::int64_t ChunkEncoder::size_bytes() const {
  const double ratio =
      uncompressed_bytes_ == 0 ? 1 : std::min(1.0, 1.0 * compressed_bytes_ / uncompressed_bytes_);
  const std::int64_t dictionary_bytes = std::ssize(dictionary_.entries().bytes());
  return compressed_bytes_ + (dictionary_bytes / 2) + static_cast<std::int64_t>(ratio * open_page_bytes());
}

std::int64_t ChunkEncoder::memory_bytes() const {
  return compressed_bytes_ + bounds_bytes_ + (chunk_.pages.capacity() * sizeof(Page)) +
         dictionary_.memory_bytes() + values_.memory_bytes() + definition_.capacity() +
         repetition_.capacity() + (indices_.capacity() * sizeof(std::uint32_t)) +
         (bloom_ ? bloom_->memory_bytes() : 0) + (key_hashes_.size() * sizeof(std::uint64_t));
}

}  // namespace calve::formats::parquet_write
