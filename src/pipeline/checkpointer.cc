#include "pipeline/checkpointer.h"

#include <atomic>
#include <utility>

#include "base/system.h"
#include "pipeline/cluster/cluster_source.h"
#include "pipeline/routes/roster.h"
#include "pipeline/routes/stored_table.h"
#include "pipeline/table_position.h"

namespace calve::pipeline {
namespace {

/// An idle pipeline that has run for so long has got past what stopped the one before it.
constexpr std::int64_t mended_after_ms = 2'000;

}  // namespace

Checkpointer::Checkpointer(const Runtime& runtime, TableSink& sink)
    : runtime_(runtime),
      sink_(sink),
      reporter_(runtime, [&sink](Status::Figures& figures) { sink.add_figures(figures); }) {
  if (const std::optional<DeadLetterConfig>& letters = runtime.config.dead_letters) {
    dead_letters_.emplace(*letters, runtime.config.name, runtime.catalog, runtime.source.storage,
                          runtime.resources.warn);
  }
}

std::function<void(input::BadRecord)> Checkpointer::letter_writer() {
  if (!dead_letters_) return {};
  return [this](input::BadRecord record) {
    record.table = name_;
    dead_letters_->add(std::move(record));
  };
}

void Checkpointer::run() {
  for (bool is_done = false; !is_done;) {
    const source::Start start = open_sink();
    try {
      is_done = read_source(start);
    } catch (const source::StopRequested&) {
      is_done = true;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::commit_unknown) throw;
      sink_.close();
      if (can_resume_after(error)) continue;
      if (error.code() == ErrorCode::bad_input) store_reason(error.what());
      throw;
    }
  }
  reporter_.publish_status();
}

void Checkpointer::store_reason(const std::string& reason) {
  if (reason.empty() && !has_stop_reason_) return;
  try {
    store_stop_reason(runtime_, sink_.config(), reason);
    has_stop_reason_ = !reason.empty();
  } catch (const Error&) {
    return;  // What has stopped the pipeline may well keep the table's properties from changing too.
  }
}

source::Start Checkpointer::open_sink() {
  const TableConfig& config = sink_.config();
  const plan::TableView table = sink_.table().view();
  const commit::StoredPosition stored = sink_.stored_position();
  if (stored.latest && is_routed_state(stored.latest->state)) {
    bad_input(
        "pipeline ", quote(config.pipeline), " had 'tables' when it last wrote ", quote(sink_.table().name()),
        "; keep the table in a route, or give the pipeline a new 'name' to read the source from its start");
  }
  if (stored.rolled_back && config.on_rollback == OnRollback::fail) refuse_rollback(config);

  has_stop_reason_ = !stop_reason_of(config, *table.metadata).empty();
  mapper_.reset();
  schemas_ = std::make_shared<SchemaTracker>(runtime_.catalog, config.name, sink_.table());
  source::Start start{.mapper = &mapper_.emplace(config, *schemas_, runtime_.resources.warn, letter_writer()),
                      .watch = !runtime_.options.once,
                      .committed_ms = last_checkpoint_ms(config, *table.metadata),
                      .notes_commits = true,
                      .reload_id = requested_reload(config, *table.metadata)};
  if (stored.latest) start.state = stored.latest->state;
  if (stored.rolled_back && config.on_rollback == OnRollback::replay)
    start.rewind_to = cursor_on_branch(config, table);
  sink_.open(stored);
  sink_.note_restart(RestartFinder(runtime_).find(config, *table.metadata, start, now_ms()));
  return start;
}

bool Checkpointer::read_source(const source::Start& start) {
  std::atomic<bool> must_reload = false;
  CheckpointReader::Options options{
      .limits = runtime_.config.checkpoint,
      .budget_bytes = sink_.budget_bytes(),
      .once = runtime_.options.once,
      .commit_at_start = sink_.rollback().has_value(),
      .should_stop = [&] { return must_reload || runtime_.resources.should_stop(); }};
  std::unique_ptr<source::Source> source;
  if (runtime_.options.scheduler != nullptr) {
    auto remote = std::make_unique<ClusterSource>(
        runtime_, runtime_.source, start, ReadTargets(runtime_, sink_.config(), *schemas_, letter_writer()));
    options.take_kept = std::bind_front(&ClusterSource::take_events, remote.get());
    source = std::move(remote);
  } else {
    source = runtime_.config.source->open(runtime_.source, start);
  }
  CheckpointReader reader(*source, std::move(options));
  reporter_.start();
  const std::int64_t start_ms = steady_ms();
  while (true) {
    if (reloads_.is_due()) {
      if (!reloads_.has("")) reloads_.add("", sink_.config());
      for (const auto& [name, id] : reloads_.poll()) must_reload = must_reload || id > start.reload_id;
    }
    if (!reader.wait(idle_tick_ms)) {
      if (steady_ms() - start_ms > mended_after_ms) store_reason("");
      reporter_.add(name_, sink_.idle());
      reporter_.publish_status();
      continue;
    }
    std::optional<Checkpoint> checkpoint = reader.next();
    if (!checkpoint) break;
    commit(std::move(*checkpoint), *source);
  }
  if (runtime_.resources.should_stop()) return true;
  if (must_reload) {
    sink_.close();
    sink_.table().refresh();
    return false;
  }
  reporter_.add(name_, sink_.finish());
  store_reason("");
  return true;
}

void Checkpointer::commit(Checkpoint checkpoint, source::Source& source) {
  reporter_.begin(checkpoint);
  // Dead letters must be durable before a position passes their records.
  const std::int64_t rejected = dead_letters_ ? dead_letters_->flush() : 0;
  sink_.stage(std::move(checkpoint.tables[0]), schemas_, checkpoint.position);
  WriteResult result = sink_.commit();
  schema_races_ = 0;
  source.acknowledge(checkpoint.position);
  sink_.after_checkpoint();
  source.note_commit();
  result.rows_read = checkpoint.rows + rejected;
  result.rows_rejected = rejected;
  reporter_.add_commit(name_, result, {checkpoint.position.state});
  store_reason("");
  reporter_.report(checkpoint, sink_.next_epoch() - 1);
}

bool Checkpointer::can_resume_after(const Error& error) {
  commit::StoredPosition now;
  try {
    sink_.table().refresh();
    now = sink_.stored_position();
  } catch (const Error&) {
    return false;  // A table that cannot be reached must not hide the error at hand.
  }
  // Another instance shows as a failed commit, or as files that vanish into its archive.
  if (now.latest && now.latest->epoch >= sink_.next_epoch()) throw Superseded(sink_.config());
  if (dynamic_cast<const SchemaRace*>(&error) != nullptr && ++schema_races_ < SchemaRace::most_in_a_row)
    return true;
  return error.code() == ErrorCode::conflict && now.rollback() != sink_.rollback();
}

}  // namespace calve::pipeline
