// Where the records go that a pipeline cannot take.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "ingest/pipeline/config.h"
#include "input/events.h"

namespace calve::ingest {

/// Thread-safe. The configuration must outlive it, and have dead letters.
class DeadLetters {
 public:
  /// Throws `bad_input` if their table exists with other columns.
  DeadLetters(const PipelineConfig& config, catalog::CatalogPtr catalog, storage::StoragePtr storage);

  /// May be called from a pool's task.
  void add(input::BadRecord record);
  /// Makes all that were added durable, and returns how many came since the last call.
  std::int64_t flush();

 private:
  void write_waiting();
  void write_to_folder();
  void write_to_table();

  const PipelineConfig& config_;
  catalog::CatalogPtr catalog_;
  storage::StoragePtr storage_;
  std::mutex mutex_;
  std::vector<input::BadRecord> waiting_;
  std::int64_t waiting_bytes_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace calve::ingest
