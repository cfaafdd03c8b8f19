#include "ingest/engine/fold.h"

#include <arrow/array/array_base.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/error.h"
#include "ingest/engine/gatherer.h"
#include "ingest/engine/value_order.h"
#include "model/ddl.h"

namespace calve::ingest::engine {
namespace {

/// Adds one value at a time, so that rounding and overflow do not depend on where checkpoints fall.
template <typename T>
void add_values(const Field& field, const ColumnView& column, std::span<const std::int32_t> rows, void* out) {
  std::optional<T> sum;
  for (const std::int32_t row : rows) {
    if (!column.valid(row)) continue;
    const T value = column.number<T>(row);
    bool overflow = false;
    if (!sum) {
      sum = value;
    } else if constexpr (std::is_floating_point_v<T>) {
      *sum += value;
    } else {
      overflow = __builtin_add_overflow(*sum, value, &*sum);
    }
    if constexpr (sizeof(T) == sizeof(Int128)) {
      const Int128 limit = power_of_ten(field.type.precision);
      overflow = overflow || *sum >= limit || *sum <= -limit;
    }
    if (overflow) {
      bad_input("a sum in column ", quote(field.name), " does not fit its type, ", to_sql(field.type),
                "; widen the column");
    }
  }
  if (sum) std::memcpy(out, &*sum, sizeof(T));
}

}  // namespace

Fold::Fold(const Rules& rules, data::Batch pool)
    : rules_(rules), pool_(std::move(pool)), view_(view_of(*pool_, pool_->num_columns())) {
  steps_.reserve(pool_->num_rows());
  is_key_column_.resize(rules.merge.size());
  for (const int column : rules.key_columns) is_key_column_[column] = 1;
}

bool Fold::has_version(std::int32_t row) const {
  return rules_.order_by && view_[*rules_.order_by].valid(row);
}

bool Fold::supersedes(std::int32_t later, std::int32_t earlier) const {
  if (!has_version(later) || !has_version(earlier)) return true;
  return !value_less(rules_.schema.fields[*rules_.order_by].type.id, view_[*rules_.order_by], later, earlier);
}

bool Fold::is_stale(std::int32_t event) const {
  return key_.version >= 0 && !supersedes(event, key_.version);
}

void Fold::begin_key(std::int32_t stored, std::optional<std::int64_t> inherited_row_id) {
  key_ = {.begin = static_cast<std::int32_t>(steps_.size()), .stored = stored};
  if (stored < 0) return;
  steps_.push_back(stored);
  if (has_version(stored)) key_.version = stored;
  if (rules_.soft_delete && view_[*rules_.soft_delete].valid(stored)) {
    key_.deleted = view_[*rules_.soft_delete].bits[stored];
  }
  if (rules_.has_lineage()) {
    const ColumnView& ids = view_[rules_.schema.fields.size()];
    key_.row_id = ids.valid(stored) ? ids.number<std::int64_t>(stored) : inherited_row_id;
  }
}

void Fold::upsert(std::int32_t event) {
  key_.event = event;
  if (is_stale(event)) return;
  if (key_.deleted.value_or(false)) steps_.resize(key_.begin);
  steps_.push_back(event);
  if (has_version(event)) key_.version = event;
  if (rules_.soft_delete) key_.deleted = view_[*rules_.soft_delete].bits[event];
}

bool Fold::remove(std::int32_t event) {
  key_.event = event;
  if (is_stale(event)) return true;
  if (!rules_.soft_delete) {
    steps_.resize(key_.begin);
    // A row that comes back is a new one, with a new id, even if its values are the same.
    key_ = {.begin = key_.begin, .stored = rules_.has_lineage() ? -1 : key_.stored};
    return true;
  }
  if (std::ssize(steps_) == key_.begin) {
    if (!has_version(event)) return true;
    for (std::size_t i = 0; i < rules_.schema.fields.size(); ++i) {
      if (rules_.schema.fields[i].required && !view_[i].valid(event)) return false;
    }
    steps_.push_back(event);
  }
  if (has_version(event)) key_.version = event;
  key_.deleted = true;
  return true;
}

bool Fold::end_key() {
  key_.end = static_cast<std::int32_t>(steps_.size());
  if (key_.end > key_.begin) keys_.push_back(key_);
  return key_.end > key_.begin;
}

std::int32_t Fold::winner(int column, const Key& key) const {
  if (is_key_column_[column] != 0) return key.event;
  if (column == rules_.order_by && key.version >= 0) return key.version;
  const MergeRule rule = rules_.merge[column];
  if (rule == MergeRule::last) return steps_[key.end - 1];
  std::int32_t best = steps_[key.begin];
  if (rule == MergeRule::first) return best;
  const ColumnView& values = view_[column];
  const TypeId type = rules_.schema.fields[column].type.id;
  for (std::int32_t step = key.begin + 1; step < key.end; ++step) {
    const std::int32_t row = steps_[step];
    if (!values.valid(row)) continue;
    if (rule == MergeRule::last_non_null || !values.valid(best) ||
        (rule == MergeRule::min && value_less(type, values, row, best)) ||
        (rule == MergeRule::max && value_less(type, values, best, row))) {
      best = row;
    }
  }
  return best;
}

void Fold::add_up(int column, arrow::ArrayData& firsts) const {
  const Field& field = rules_.schema.fields[column];
  if (view_[column].all_null) return;
  auto* add = &add_values<Int128>;
  if (field.type.id == TypeId::int32) add = &add_values<std::int32_t>;
  if (field.type.id == TypeId::int64) add = &add_values<std::int64_t>;
  if (field.type.id == TypeId::float32) add = &add_values<float>;
  if (field.type.id == TypeId::float64) add = &add_values<double>;
  std::uint8_t* out = firsts.buffers[1]->mutable_data();
  for (const Key& key : keys_) {
    add(field, view_[column], std::span(steps_).subspan(key.begin, key.end - key.begin), out);
    out += view_[column].width;
  }
}

data::Batch Fold::finish() const {
  std::vector<data::Column> columns;
  std::vector<std::int32_t> winners(keys_.size());
  for (int column = 0; column < std::ssize(rules_.merge); ++column) {
    if (column == rules_.soft_delete) {
      arrow::BooleanBuilder flags;
      for (const Key& key : keys_) data::check(key.deleted ? flags.Append(*key.deleted) : flags.AppendNull());
      columns.push_back(data::unwrap(flags.Finish()));
      continue;
    }
    for (std::size_t i = 0; i < keys_.size(); ++i) winners[i] = winner(column, keys_[i]);
    columns.push_back(data::take(pool_->column(column), as_indices(winners)));
    if (rules_.merge[column] == MergeRule::sum) add_up(column, *columns.back()->data());
  }
  if (rules_.has_lineage()) {
    arrow::Int64Builder ids;
    for (const Key& key : keys_) data::check(key.row_id ? ids.Append(*key.row_id) : ids.AppendNull());
    columns.push_back(data::unwrap(ids.Finish()));
    columns.push_back(data::unwrap(arrow::MakeArrayOfNull(arrow::int64(), std::ssize(keys_))));
  }
  return enrich(rules_, arrow::RecordBatch::Make(rules_.stored_arrow, std::ssize(keys_), std::move(columns)));
}

std::vector<std::uint8_t> Fold::unchanged(const arrow::RecordBatch& rows) const {
  const RowsView merged = view_of(rows, static_cast<int>(rules_.merge.size()));
  std::vector<std::uint8_t> same(keys_.size());
  for (std::int64_t i = 0; i < std::ssize(keys_); ++i) {
    bool is_same = keys_[i].stored >= 0;
    for (std::size_t column = 0; is_same && column < merged.size(); ++column) {
      is_same = is_key_column_[column] != 0 || same_value(merged[column], i, view_[column], keys_[i].stored);
    }
    same[i] = static_cast<std::uint8_t>(is_same);
  }
  return same;
}

}  // namespace calve::ingest::engine
