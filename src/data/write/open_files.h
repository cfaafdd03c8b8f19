// The data files that a writer has open, encoded by the pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "columns/gather.h"
#include "data/write/backlog.h"
#include "data/write/content_writer.h"
#include "storage/uncommitted_files.h"

namespace calve::data {

/// From here on, a write's manifest entries need noticeable memory.
inline constexpr std::size_t many_files = 1000;

/// Rows that have been written at consecutive positions of a file.
struct Placement {
  const std::string& path;
  const Partition& partition;
  std::int64_t first_position;
  const Batch& rows;  ///< Includes the extra columns that are not written.
};

/// Rows that are queued for a file.
struct RowSlice {
  Batch batch;
  std::int64_t bytes = 0;
  std::int64_t pinned_bytes = 0;  ///< Its share of the batch that it keeps in memory, if more than `bytes`.
};

/// A `RollingFile` writes the rows of one partition and lane, and starts a new file whenever one reaches the
/// target size. Its jobs run in order; those of different ones run in parallel. Use this class from one
/// thread, which is not one of the pool's. Destroying it before `finish` has returned removes its files.
class OpenFiles {
 public:
  struct RollingFile;

  OpenFiles(const WritePlan& plan, storage::StoragePtr storage, const Resources& resources,
            std::function<void(const Placement&)> on_placed, int sort_order_id);
  ~OpenFiles();
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;

  /// The reference is valid until `close`.
  [[nodiscard]] RollingFile& open(Partition partition);
  void write(RollingFile& rolling, RowSlice piece);
  void close(RollingFile& rolling);

  /// Whether it has received several megabytes, but almost nothing for a long time.
  [[nodiscard]] bool is_idle(const RollingFile& rolling) const;

  /// Waits until the queued rows fit `queued_bytes`, and flushes row groups until the open ones fit
  /// `encoded_bytes`. Throws if any job has failed.
  void keep_within(std::int64_t queued_bytes, std::int64_t encoded_bytes);

  /// Closes all files, and returns them in the order of the `open` calls.
  [[nodiscard]] std::vector<ContentFile> finish();

 private:
  enum class Action : std::uint8_t { write, flush, free_memory, close };
  struct Job;
  struct Closed {
    std::pair<std::int64_t, std::int64_t> order;
    ContentFile file;
  };

  void enqueue(RollingFile& rolling, Job job);
  void run_next(const std::shared_ptr<RollingFile>& rolling);
  void perform(RollingFile& rolling, const Job& job);
  void append(RollingFile& rolling, const Batch& rows);
  void end_file(RollingFile& rolling);
  void flush(RollingFile& rolling, Action action);

  const FileSettings settings_;
  const std::shared_ptr<arrow::Schema> schema_;
  const int sort_order_id_;
  const storage::StoragePtr storage_;
  const std::shared_ptr<ThreadPool> pool_;
  const std::function<void(const Placement&)> on_placed_;
  formats::parquet_write::Holding holding_;

  std::vector<std::shared_ptr<RollingFile>> open_;
  std::int64_t opened_ = 0;
  std::int64_t bytes_seen_ = 0;
  /// A file is idle once this much has been written to the others. It doubles whenever that proves wrong.
  std::int64_t idle_after_bytes_ = 32 << 20;
  std::atomic<std::int64_t> encoded_bytes_ = 0;
  Backlog encoding_;
  Backlog closing_;

  std::mutex mutex_;  ///< Guards the members below, and each `RollingFile::jobs`.
  std::unique_ptr<ThreadPool> closers_;
  storage::UncommittedFiles uncommitted_{storage_};
  std::deque<Closed> closed_;
};

}  // namespace calve::data
