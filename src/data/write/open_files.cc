#include "data/write/open_files.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <list>

#include "base/memory.h"
#include "codec/packed_metrics.h"
#include "columns/gather.h"

namespace calve::data {
namespace {

/// What a queued job costs beside its rows, for each column.
constexpr std::int64_t job_bytes_per_column = 256;
/// Closing a file waits for the disk or the network rather than for a core, so many run at once.
constexpr int closing_threads = 12;
constexpr std::int64_t most_joined_bytes = mebibyte;
/// Idle row groups are flushed only once all the open ones together take more than this.
constexpr std::int64_t negligible_bytes = 32 * mebibyte;

}  // namespace

struct OpenFiles::Job {
  Action action = Action::write;
  RowSlice piece;
  std::int64_t weight = 0;
};

struct OpenFiles::RollingFile : std::enable_shared_from_this<RollingFile> {
  Partition partition;
  std::int64_t number = 0;

  // Used only by the calling thread.
  std::int64_t bytes = 0;
  std::int64_t bytes_when_active = 0;
  std::int64_t last_active = 0;
  bool flushed_as_idle = false;

  std::list<Job> jobs;  ///< The first is running, or about to.
  std::atomic<std::int64_t> encoded_bytes = 0;
  std::atomic<bool> flush_queued = false;

  // Used only by the running job.
  std::unique_ptr<formats::FileWriter> file;
  std::string path;
  std::int64_t file_rows = 0;
  std::int64_t files = 0;
};

OpenFiles::OpenFiles(const WritePlan& plan, storage::StoragePtr storage, const Resources& resources,
                     std::function<void(const Placement&)> on_placed, int sort_order_id)
    : settings_(plan, Content::data),
      schema_(columns::to_arrow(plan.schema)),
      sort_order_id_(sort_order_id),
      storage_(std::move(storage)),
      pool_(resources.pool),
      on_placed_(std::move(on_placed)),
      holding_{SpillFile(resources.spill_dir), std::max(resources.memory_bytes / 4, 4 * mebibyte)} {}

OpenFiles::~OpenFiles() {
  encoding_.drain();
  closing_.drain();
  for (const auto& rolling : open_) rolling->file = nullptr;
}

OpenFiles::RollingFile& OpenFiles::open(Partition partition) {
  RollingFile& rolling = *open_.emplace_back(std::make_shared<RollingFile>());
  rolling.partition = std::move(partition);
  rolling.number = opened_++;
  return rolling;
}

void OpenFiles::write(RollingFile& rolling, RowSlice piece) {
  bytes_seen_ += piece.bytes;
  rolling.bytes += piece.bytes;
  // A trickle of late rows does not count as activity.
  if (rolling.bytes - rolling.bytes_when_active >= rolling.bytes / 256) {
    rolling.bytes_when_active = rolling.bytes;
    rolling.last_active = bytes_seen_;
    if (std::exchange(rolling.flushed_as_idle, false))
      idle_after_bytes_ = std::min(2 * idle_after_bytes_, mebibyte << 20);
  }
  enqueue(rolling, {Action::write, std::move(piece)});
}

void OpenFiles::flush(RollingFile& rolling, Action action) {
  rolling.flush_queued = true;
  enqueue(rolling, {action});
}

void OpenFiles::close(RollingFile& rolling) {
  enqueue(rolling, {Action::close});
  std::erase_if(open_, [&](const auto& other) { return other.get() == &rolling; });
}

bool OpenFiles::is_idle(const RollingFile& rolling) const {
  return rolling.bytes >= 4 * mebibyte && bytes_seen_ - rolling.last_active > idle_after_bytes_;
}

void OpenFiles::keep_within(std::int64_t queued_bytes, std::int64_t encoded_bytes) {
  encoding_.wait(queued_bytes);
  if (encoded_bytes_ <= std::min(encoded_bytes, negligible_bytes)) return;
  std::vector<std::pair<std::int64_t, RollingFile*>> holders;
  std::int64_t total = 0;
  for (const auto& rolling : open_) {
    if (rolling->flush_queued) continue;
    const std::int64_t held = rolling->encoded_bytes;
    if (held >= mebibyte && !rolling->flushed_as_idle && is_idle(*rolling)) {
      rolling->flushed_as_idle = true;
      flush(*rolling, Action::flush);
    } else {
      holders.emplace_back(held, rolling.get());
      total += held;
    }
  }
  std::ranges::sort(holders);
  for (; total > encoded_bytes; holders.pop_back()) {
    total -= holders.back().first;
    flush(*holders.back().second, Action::free_memory);
  }
}

void OpenFiles::enqueue(RollingFile& rolling, Job job) {
  job.weight =
      std::max(job.piece.bytes, job.piece.pinned_bytes) + (job_bytes_per_column * schema_->num_fields());
  const std::scoped_lock lock(mutex_);
  rolling.jobs.push_back(std::move(job));
  encoding_.add(rolling.jobs.back().weight);
  if (rolling.jobs.size() == 1) pool_->submit([this, held = rolling.shared_from_this()] { run_next(held); });
}

// Each task runs one job, so that a busy file cannot starve the other files or the decoders.
void OpenFiles::run_next(const std::shared_ptr<RollingFile>& rolling) {
  std::unique_lock lock(mutex_);
  Job job = std::move(rolling->jobs.front());
  // A file's dictionaries leave the CPU's cache between two jobs, so small pieces are encoded together.
  std::vector<Batch> pieces{job.piece.batch};
  for (auto next = std::next(rolling->jobs.begin());
       job.action == Action::write && next != rolling->jobs.end() && next->action == Action::write &&
       job.piece.bytes + next->piece.bytes <= most_joined_bytes &&
       next->piece.batch->schema()->Equals(*pieces[0]->schema());
       next = rolling->jobs.erase(next)) {
    pieces.push_back(std::move(next->piece.batch));
    job.piece.bytes += next->piece.bytes;
    job.weight += next->weight;
  }
  lock.unlock();
  encoding_.attempt([&] {
    if (pieces.size() > 1) job.piece.batch = columns::unwrap(arrow::ConcatenateRecordBatches(pieces));
    pieces.clear();
    perform(*rolling, job);
  });
  if (job.action == Action::close) rolling->file = nullptr;
  job.piece = {};
  lock.lock();
  rolling->jobs.pop_front();
  if (!rolling->jobs.empty()) pool_->submit([this, rolling] { run_next(rolling); });
  lock.unlock();
  encoding_.remove(job.weight);
}

void OpenFiles::perform(RollingFile& rolling, const Job& job) {
  if (job.action == Action::write) {
    append(rolling, job.piece.batch);
  } else if (rolling.file && job.action == Action::flush) {
    rolling.file->flush();
  } else if (rolling.file && job.action == Action::free_memory) {
    rolling.file->free_memory();
  } else if (rolling.file) {
    end_file(rolling);
  }
  const std::int64_t held = rolling.file ? rolling.file->buffered_bytes() : 0;
  encoded_bytes_ += held - rolling.encoded_bytes.exchange(held);
  if (job.action != Action::write) rolling.flush_queued = false;
}

void OpenFiles::append(RollingFile& rolling, const Batch& rows) {
  const std::int64_t count = rows->num_rows();
  const std::int64_t row_bytes = (columns::used_bytes(*rows) / count) + 1;
  for (std::int64_t first = 0, step = 0; first < count; first += step) {
    if (!rolling.file) {
      rolling.path = settings_.new_path(&rolling.partition);
      rolling.file = std::make_unique<ContentWriter>(settings_, storage_, rolling.path, rolling.partition,
                                                     pool_.get(), &holding_);
      rolling.file_rows = 0;
    }
    step = std::min(count - first,
                    formats::rows_to_fill(settings_.target_bytes, rolling.file->size_bytes(), row_bytes));
    const Batch slice = step == count ? rows : rows->Slice(first, step);
    const auto& columns = slice->column_data();
    rolling.file->write(arrow::RecordBatch::Make(
        schema_, step, arrow::ArrayDataVector(columns.begin(), columns.begin() + schema_->num_fields())));
    if (on_placed_) on_placed_({rolling.path, rolling.partition, rolling.file_rows, slice});
    rolling.file_rows += step;
    if (rolling.file->size_bytes() >= settings_.target_bytes) end_file(rolling);
  }
}

void OpenFiles::end_file(RollingFile& rolling) {
  rolling.file->flush();
  closing_.wait(2 * closing_threads);
  const std::scoped_lock lock(mutex_);
  if (!closers_) closers_ = std::make_unique<ThreadPool>(closing_threads);
  uncommitted_.add(rolling.path);
  closing_.add(1);
  closers_->submit(
      [this, file = std::move(rolling.file), order = std::pair(rolling.number, rolling.files++)]() mutable {
        closing_.attempt([&] {
          Closed closed{order, file->finish()};
          closed.file.sort_order_id = sort_order_id_;
          const std::scoped_lock closed_lock(mutex_);
          if (closed_.size() >= many_files) codec::pack_metrics(closed.file);
          closed_.push_back(std::move(closed));
        });
        file = nullptr;
        closing_.remove(1);
      });
}

std::vector<ContentFile> OpenFiles::finish() {
  for (const auto& rolling : open_) enqueue(*rolling, {Action::close});
  open_.clear();
  encoding_.wait();
  closing_.wait();
  std::ranges::sort(closed_, {}, &Closed::order);
  std::vector<ContentFile> files;
  files.reserve(closed_.size());
  for (; !closed_.empty(); closed_.pop_front()) files.push_back(std::move(closed_.front().file));
  uncommitted_.release();
  return files;
}

}  // namespace calve::data
