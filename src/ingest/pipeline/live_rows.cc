#include "ingest/pipeline/live_rows.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

namespace calve::ingest {
namespace {

constexpr std::int64_t least_waiting_bytes = 1 << 20;

}  // namespace

LiveRows::LiveRows(const Schema& schema, std::vector<int> key) : key_(std::move(key)) {
  for (const Field& field : schema.fields) {
    columns_.push_back(data::unwrap(arrow::MakeEmptyArray(data::to_arrow(field.type))));
  }
}

void LiveRows::add(Pulled changes) {
  has_news_ |= changes.truncates || !changes.events.empty();
  if (changes.truncates) {
    waiting_.clear();
    keys_ = {};
    for (data::Column& column : columns_) column = data::unwrap(arrow::MakeEmptyArray(column->type()));
    measure();
  }
  waiting_.append_range(changes.events);
  waiting_bytes_ += changes.bytes_held;
  // Settling copies every row, so it waits for a share of their size.
  if (waiting_bytes_ > std::max(least_waiting_bytes, column_bytes_ / 4)) settle();
}

void LiveRows::settle() {
  waiting_bytes_ = 0;
  if (waiting_.empty()) return;
  for (const data::Batch& events : waiting_)
    keys_.change(key_of(events->columns()), *events->columns().back());
  for (int i = 0; i < std::ssize(columns_); ++i) {
    arrow::ArrayVector chunks{columns_[i]};
    for (const data::Batch& events : waiting_) chunks.push_back(events->column(i));
    columns_[i] = data::unwrap(arrow::Concatenate(chunks));
  }
  waiting_.clear();
  if (columns_.front()->length() > 2 * keys_.size()) {
    columns_ = live_columns();
    keys_ = {};
    keys_.add(key_of(columns_));
  }
  measure();
}

std::vector<data::Column> LiveRows::live_columns() const {
  const data::Column rows = keys_.rows();
  std::vector<data::Column> live;
  for (const data::Column& column : columns_) live.push_back(data::take(column, rows));
  return live;
}

std::vector<data::Column> LiveRows::key_of(const std::vector<data::Column>& columns) const {
  std::vector<data::Column> key;
  for (const int index : key_) key.push_back(columns[index]);
  return key;
}

void LiveRows::measure() {
  column_bytes_ = 0;
  for (const data::Column& column : columns_) column_bytes_ += arrow::util::TotalBufferSize(*column);
}

}  // namespace calve::ingest
