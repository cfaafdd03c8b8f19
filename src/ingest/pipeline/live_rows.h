// The rows that a stream of changes leaves, in memory.
#pragma once

#include <cstdint>
#include <vector>

#include "ingest/pipeline/key_map.h"
#include "ingest/pipeline/source.h"

namespace calve::ingest {

/// Changes are appended, and the rows that they replace are cleared out once they are the greater part.
class LiveRows {
 public:
  /// `key` has indices of the schema's columns.
  LiveRows(const Schema& schema, std::vector<int> key);

  /// It may wait for `settle`.
  void add(Pulled changes);
  void settle();
  /// Whether anything has been added since the last call.
  [[nodiscard]] bool take_news() { return std::exchange(has_news_, false); }

  /// With rows that are no longer live, which `keys` never gives.
  [[nodiscard]] const std::vector<data::Column>& columns() const { return columns_; }
  [[nodiscard]] const KeyMap& keys() const { return keys_; }
  [[nodiscard]] std::vector<data::Column> live_columns() const;
  [[nodiscard]] std::int64_t memory_bytes() const { return column_bytes_ + keys_.memory_bytes(); }

 private:
  [[nodiscard]] std::vector<data::Column> key_of(const std::vector<data::Column>& columns) const;
  void measure();

  std::vector<int> key_;
  std::vector<data::Column> columns_;
  KeyMap keys_;
  std::int64_t column_bytes_ = 0;
  std::vector<data::Batch> waiting_;
  std::int64_t waiting_bytes_ = 0;
  bool has_news_ = true;
};

}  // namespace calve::ingest
