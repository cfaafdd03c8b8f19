#include "pipeline/routes/routed_committer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/system.h"
#include "pipeline/table_position.h"
#include "source/stored_state.h"

namespace calve::pipeline {
namespace {

Resources with_writing_memory(const Runtime& runtime) {
  Resources resources = runtime.resources;
  resources.memory_bytes = runtime.writing_bytes();
  return resources;
}

std::int64_t next_epoch_of(const commit::StoredPosition& position) {
  return position.latest ? position.latest->epoch + 1 : 0;
}

}  // namespace

RoutedCommitter::RoutedCommitter(const Runtime& runtime, TableSet& tables, TableStops& stops)
    : runtime_(runtime),
      tables_(tables),
      stops_(stops),
      budget_(std::make_shared<upsert::SharedBudget>(with_writing_memory(runtime))),
      reporter_(runtime,
                [this](Status::Figures& figures) {
                  for (const auto& [index, sink] : sinks_) sink.add_figures(figures);
                  for (const RoutedTable* table : tables_.all()) {
                    if (table->exists) figures.tables[table->name].exists = true;
                  }
                }),
      is_stored_(!tables.have_routes_changed()),
      stored_ms_(steady_ms()) {}

bool RoutedCommitter::attempt(RoutedTable& table, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    stop(table, std::current_exception());
    return false;
  }
}

void RoutedCommitter::stop(RoutedTable& table, const std::exception_ptr& error) {
  sinks_.erase(table.index);
  const auto is_other = [&](const RoutedTable* other) { return other != &table && other->exists; };
  stops_.stop(table, error, std::ranges::any_of(tables_.all(), is_other));
}

SourceState RoutedCommitter::commit(RoutedReader& reader, Checkpoint checkpoint) {
  reporter_.begin(checkpoint);
  const TableSet::Step step{reader.id(), std::make_shared<const std::string>(checkpoint.position.state)};
  std::vector<Part> parts = take_parts(reader, checkpoint, step.to);
  stage(parts, step);
  // Dead letters must be durable before a position passes their records.
  const std::vector<RoutedTable*> all = tables_.all();
  const auto rejected = reader.rejected().flush(
      [&](std::size_t index) { return index >= all.size() || all[index]->reader == reader.id(); });
  is_stored_ = false;
  const bool has_committed = commit_staged(parts);
  tables_.advance(step);

  for (const Part& part : parts) {
    if (!part.is_committed) continue;
    stops_.clear(*part.table);
    attempt(*part.table, [&] { sinks_.at(part.table->index).after_checkpoint(); });
  }
  for (const auto& [index, count] : rejected)
    reporter_.add(index == RejectedRecords::no_table ? "" : tables_.all()[index]->name,
                  {.rows_read = count, .rows_rejected = count});
  if (checkpoint.must_commit || !rejected.empty()) store_progress();
  if (has_committed || !rejected.empty()) reporter_.report(checkpoint, epoch_);
  reader.source().note_commit();
  return step.to;
}

std::vector<RoutedCommitter::Part> RoutedCommitter::take_parts(RoutedReader& reader, Checkpoint& checkpoint,
                                                               const SourceState& to) {
  const std::vector<Route>& routes = runtime_.config.routes;
  const std::vector<RoutedTable*> all = tables_.all();
  std::vector<Part> parts;
  for (auto& [index, changes] : checkpoint.tables) {
    RoutedTable& table = *all[index];
    if (table.reader != reader.id()) continue;
    if (changes.error) {
      stop(table, changes.error);
      continue;
    }
    RoutedState state = table.state;
    if (!changes.declarations.empty()) {
      std::erase_if(state.declarations, [&](const auto& entry) {
        return !std::ranges::contains(routes, entry.first, declarations_key);
      });
    }
    for (auto& [target, declarations] : changes.declarations)
      state.declarations[declarations_key(routes[static_cast<RouteTarget*>(target)->route()])] =
          std::move(declarations);
    if (changes.rows == 0 && !changes.truncates && !changes.must_commit) {
      tables_.set_state(table, std::move(state));
      continue;
    }
    for (std::optional<source::ReloadScope>* scope : {&changes.ends_reload, &changes.begins_reload}) {
      if (*scope) (*scope)->kept.append_range(std::views::keys(table.progress.dropped));
    }
    const TableReading& reading = reader.reading_of(table);
    state.key = reading.key;
    state.backfills += table.progress.behind.empty() ? 0 : 1;
    parts.push_back(
        {&table, std::move(changes), reading.schemas, std::move(state), after_step(table.progress, to)});
  }
  return parts;
}

void RoutedCommitter::check_truncation(const RoutedTable& table) const {
  const TableSet::Origins origins = tables_.origins_of(table);
  if (origins.other_stream.empty() ||
      runtime_.config.route_tables[table.route].on_truncate != source::OnTruncate::automatic) {
    return;
  }
  bad_input("one of its source tables was truncated, but it has rows of both ", quote(origins.first_stream),
            " and ", quote(origins.other_stream),
            ", and nothing tells them apart; remove that table's rows with calve delete, and start once with "
            "--set on-truncate=ignore");
}

void RoutedCommitter::stage(std::vector<Part>& parts, const TableSet::Step& step) {
  if (parts.empty()) return;
  const std::int64_t commit_id = tables_.new_commit_id();
  std::vector<Roster::Entry> entries;
  std::vector<std::vector<std::string>> topics;
  for (const Part& part : parts) {
    entries.push_back({part.table->name, commit_id, part.progress});
    topics.push_back(std::ranges::to<std::vector>(tables_.origins_of(*part.table).topics));
  }
  const std::string roster = tables_.roster(entries, step);
  const std::vector<std::string> cursors = step.to
                                               ? runtime_.config.source->positions->cursors(*step.to, topics)
                                               : std::vector<std::string>(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Part& part = parts[i];
    part.state.table = part.table->name;
    part.state.commit_id = commit_id;
    part.state.source_hash = source_hash_of(runtime_.config);
    RoutedState stored = part.state;
    stored.roster = roster;
    const RoutedCursor cursor =
        part.progress.behind.empty() ? RoutedCursor{part.state.backfills, cursors[i]} : RoutedCursor{};
    attempt(*part.table, [&] {
      if (part.changes.truncates) check_truncation(*part.table);
      sink_for(part).stage(std::move(part.changes), part.schemas, {encode(stored), encode(cursor)});
    });
  }
  std::erase_if(parts, [](const Part& part) { return !part.table->is_loaded; });
}

TableSink& RoutedCommitter::sink_for(const Part& part) {
  const RoutedTable& table = *part.table;
  if (const auto open = sinks_.find(table.index); open != sinks_.end()) return open->second;
  TableConfig config = route_config(runtime_.config, table.route, table.name);
  if (config.takes_key_from_source()) config.implied_key = part.state.key;
  commit::OpenTable loaded = commit::OpenTable::load(runtime_.catalog, config.name);
  TableSink& sink =
      sinks_.try_emplace(table.index, runtime_, std::move(config), std::move(loaded)).first->second;
  const commit::StoredPosition now = sink.stored_position();
  if (next_epoch_of(now) != next_epoch_of(table.position) || now.rollback() != table.position.rollback())
    conflict("another writer has changed the position of the pipeline in ", quote(table.name));
  sink.open(now, budget_);
  source::Start start;
  if (const SourceState& from = table.rewound ? table.rewound->at : table.progress.at) start.state = *from;
  sink.note_restart(restarts_.find(sink.config(), *sink.table().view().metadata, start, table.loaded_ms));
  return sink;
}

bool RoutedCommitter::commit_staged(std::vector<Part>& parts) {
  std::vector<TableSink*> sinks;
  for (const Part& part : parts) sinks.push_back(&sinks_.at(part.table->index));
  const auto results = TableSink::commit_together(sinks);
  bool has_committed = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    RoutedTable& table = *parts[i].table;
    if (!results[i]) {
      stop(table, results[i].error());
      continue;
    }
    const std::int64_t epoch = sinks[i]->next_epoch() - 1;
    epoch_ = std::exchange(has_committed, true) ? std::max(epoch_, epoch) : epoch;
    table.position = {.latest = commit::StreamPosition{.epoch = epoch}};
    tables_.set_state(table, std::move(parts[i].state));
    parts[i].is_committed = is_stored_ = true;
    stored_ms_ = steady_ms();
    WriteResult own = *results[i];
    own.rows_read = parts[i].changes.rows;
    // A copy's progress is in declarations that must be committed.
    reporter_.add_commit(table.name, own,
                         parts[i].changes.must_commit
                             ? std::ranges::to<std::vector>(std::views::values(table.state.declarations))
                             : std::vector<std::string>());
  }
  return has_committed;
}

void RoutedCommitter::commit_rollback(RoutedTable& table) {
  std::vector<Part> parts;
  Part& part = parts.emplace_back(
      Part{.table = &table, .state = table.state, .progress = table.rewound.value_or(table.progress)});
  // Older events may have older schemas.
  if (table.rewound) part.state.declarations.clear();
  stage(parts, {.to = part.progress.at});
  if (!commit_staged(parts)) return;
  tables_.set_progress(table, std::move(parts.front().progress));
  table.rewound.reset();
  // The source may not have told its key yet.
  sinks_.erase(table.index);
}

void RoutedCommitter::store_progress() {
  if (is_stored_) return;
  stored_ms_ = steady_ms();
  // A table that has been idle for long is best left alone.
  std::vector<RoutedTable*> tables = tables_.all();
  std::ranges::stable_sort(tables, std::greater(),
                           [](const RoutedTable* table) { return table->state.commit_id; });
  for (const RoutedTable* table : tables) {
    if (!table->exists) continue;
    try {
      store_note(runtime_, route_config(runtime_.config, table->route, table->name),
                 {.table = table->name,
                  .commit_id = tables_.new_commit_id(),
                  .source_hash = source_hash_of(runtime_.config),
                  .roster = tables_.roster({}, {})},
                 table->has_been_loaded ? next_epoch_of(table->position) : INT64_MAX);
      is_stored_ = true;
      return;
    } catch (const Superseded&) {
      throw;
    } catch (const Error& error) {
      runtime_.resources.warn(
          cat("cannot note the pipeline's position in ", quote(table->name), ": ", error.what()));
    }
  }
}

void RoutedCommitter::maintain(WriteResult (TableSink::*step)()) {
  for (RoutedTable* table : tables_.all()) {
    const auto sink = sinks_.find(table->index);
    if (sink == sinks_.end()) continue;
    attempt(*table, [&] { reporter_.add(table->name, (sink->second.*step)()); });
  }
}

void RoutedCommitter::idle() {
  maintain(&TableSink::idle);
  // A source may forget what no table needs, which must not then seem a loss.
  if (steady_ms() - stored_ms_ >= source::quiet_commit_ms) store_progress();
  reporter_.publish_status();
}

void RoutedCommitter::finish() {
  store_progress();
  if (!runtime_.resources.should_stop()) maintain(&TableSink::finish);
  reporter_.publish_status();
}

}  // namespace calve::pipeline
