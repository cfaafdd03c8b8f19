#include "pipeline/routes/table_set.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/glob.h"
#include "base/system.h"
#include "base/text.h"
#include "pipeline/table_position.h"
#include "source/database/progress.h"

namespace calve::pipeline {
namespace {

constexpr std::size_t max_passed_over_notices = 10;

}  // namespace

TableSet::TableSet(const Runtime& runtime)
    : runtime_(runtime), recovery_(runtime), last_commit_id_(recovery_.last_commit_id()) {
  for (const Route& each : runtime.config.routes) {
    for (const std::string& name : each.from) {
      if (!is_glob(name)) unseen_names_.insert(name);
    }
  }
  find_or_add("", 0, false).is_loaded = true;
  for (const auto& [name, first_route] : fixed_tables(runtime.config.routes))
    find_or_add(name, first_route, false);
  for (const source::StreamName& stream : recovery_.streams()) {
    route(stream, false);
    if (!stream.topic.empty() || recovery_.remembered().contains(stream)) remember(stream);
  }
  for (const auto& [name, some_route] : recovery_.other_tables()) find_or_add(name, some_route, false);
}

RoutedTable& TableSet::find_or_add(const std::string& name, std::size_t route, bool is_new) {
  const auto [entry, is_added] = indices_.emplace(name, tables_.size());
  if (!is_added) return tables_[entry->second];
  RoutedTable& table = tables_.emplace_back(tables_.size(), name, route);
  origins_.emplace_back();
  table.progress = is_new ? tables_.front().progress : recovery_.progress_of(name, {});
  if (!is_new) return table;
  try {
    const StoredTable stored = load_stored_table(runtime_, route_config(runtime_.config, route, name));
    table.exists = stored.view.has_value();
    table.has_stop_reason = stored.has_stop_reason;
    table.reload_id = stored.reload_id;
    if (stored.view) table.loaded_ms = now_ms();
    table.is_loaded = table.has_been_loaded = stored.state.commit_id == 0;
  } catch (const Error&) {
    return table;  // `load` will report it.
  }
  if (table.is_loaded) table.reader = tables_.front().reader.load();
  return table;
}

std::vector<std::pair<std::size_t, RoutedTable*>> TableSet::route(const source::StreamName& stream) {
  const std::scoped_lock lock(mutex_);
  return route(stream, true);
}

std::vector<std::pair<std::size_t, RoutedTable*>> TableSet::route(const source::StreamName& stream,
                                                                  bool is_new) {
  std::vector<std::pair<std::size_t, RoutedTable*>> found;
  for (const RouteMatch& match : match_routes(runtime_.config.routes, stream)) {
    RoutedTable& table = find_or_add(match.table, match.route, is_new);
    Origins& origins = origins_[table.index];
    if (!stream.topic.empty()) origins.topics.insert(stream.topic);
    if (origins.first_stream.empty()) origins.first_stream = stream.name;
    if (origins.first_stream != stream.name) origins.other_stream = stream.name;
    found.emplace_back(match.route, &table);
  }
  std::erase_if(unseen_names_, [&](const std::string& name) { return names_exactly(name, stream); });
  if (found.empty() && is_new) note_passed_over(stream);
  return found;
}

void TableSet::note_passed_over(const source::StreamName& stream) {
  if (passed_over_.size() >= max_passed_over_notices || is_excepted(runtime_.config.routes, stream) ||
      !passed_over_.insert(stream.name).second) {
    return;
  }
  runtime_.source.notify(
      cat("no route takes ", quote(stream.name), ", so it is passed over",
          passed_over_.size() == max_passed_over_notices ? "; no more of these are shown" : ""));
}

void TableSet::warn_of_unseen_names() const {
  const std::scoped_lock lock(mutex_);
  for (const std::string& name : unseen_names_) {
    runtime_.resources.warn(cat("nothing has come from ", quote(name), ", which a route names",
                                suggest(name, std::ranges::to<std::vector>(passed_over_))));
  }
}

bool TableSet::serves(int reader, const RoutedTable& table, const std::string& stream) const {
  const std::scoped_lock lock(mutex_);
  if (table.reader != reader) return false;
  const auto behind = table.progress.behind.find(stream);
  return table.progress.behind.empty() ||
         (behind != table.progress.behind.end() && behind->second == table.progress.next_state());
}

std::optional<std::vector<std::string>> TableSet::streams_served(int reader, const RoutedTable& table) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> streams;
  if (table.reader != reader) return streams;
  if (table.progress.behind.empty()) return std::nullopt;
  for (const auto& [stream, state] : table.progress.behind) {
    if (state == table.progress.next_state()) streams.push_back(stream);
  }
  return streams;
}

TableSet::Known TableSet::known_to(const RoutedTable& table, std::size_t route) const {
  const std::scoped_lock lock(mutex_);
  return {table.state.key, declarations_for(table.state, runtime_.config.routes, route)};
}

void TableSet::remember(const source::StreamName& stream) {
  const std::scoped_lock lock(mutex_);
  if (remembered_.insert(stream).second) streams_by_topic_[stream.topic].push_back(stream);
}

std::vector<source::StreamName> TableSet::streams_in(const std::string& topic) const {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_by_topic_.find(topic);
  return found == streams_by_topic_.end() ? std::vector<source::StreamName>{} : found->second;
}

std::vector<source::StreamName> TableSet::streams_of_topics() const {
  const std::scoped_lock lock(mutex_);
  std::vector<source::StreamName> streams;
  for (const auto& [topic, own] : streams_by_topic_) {
    if (!topic.empty()) streams.append_range(own);
  }
  return streams;
}

std::vector<RoutedTable*> TableSet::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<RoutedTable*> tables;
  for (RoutedTable& table : tables_) tables.push_back(&table);
  return tables;
}

TableSet::Origins TableSet::origins_of(const RoutedTable& table) const {
  const std::scoped_lock lock(mutex_);
  Origins origins = origins_[table.index];
  if (origins.other_stream.empty() && !table.progress.dropped.empty())
    origins.other_stream = table.progress.dropped.begin()->first;
  return origins;
}

void TableSet::load(RoutedTable& table) {
  if (table.name.empty()) {
    table.is_loaded = true;
    return;
  }
  const TableConfig config = route_config(runtime_.config, table.route, table.name);
  StoredTable stored = load_stored_table(runtime_, config);
  table.exists = stored.view.has_value();
  table.has_stop_reason = stored.has_stop_reason;
  table.reload_id = stored.reload_id;
  const std::int64_t commit_id = stored.state.commit_id;
  if (commit_id != table.state.commit_id) {
    // Without a position, the table has been dropped, and is filled again.
    if (commit_id != 0 && table.has_been_loaded) throw Superseded(config);
    TableProgress progress =
        commit_id == 0 ? TableProgress{} : recovery_.progress_of(table.name, stored.state);
    // The next roster must name every stream that the table has passed.
    for (const source::StreamName& stream : recovery_.other_streams_of(stored.state)) remember(stream);
    const std::scoped_lock lock(mutex_);
    last_commit_id_ = std::max(last_commit_id_, commit_id);
    table.progress = std::move(progress);
    table.state = stored.state;
    table.state.roster = {};
  }
  table.has_been_loaded = true;
  table.loaded_ms = now_ms();
  if (stored.view) {
    const bool is_copying =
        runtime_.config.source->is_table &&
        std::ranges::any_of(std::views::values(stored.state.declarations), source::is_copying);
    runtime_.status.update([&](Status::Figures& figures) {
      Status::Table& own = figures.tables[table.name];
      own.note_head(stored.view->metadata->head(config.branch));
      own.last_checkpoint_ms = last_checkpoint_ms(config, *stored.view->metadata);
      own.is_copying = is_copying;
    });
  }
  table.position = stored.position;
  if (stored.position.rolled_back && config.on_rollback == OnRollback::fail) refuse_rollback(config);
  table.rewound.reset();
  if (stored.position.rolled_back && config.on_rollback == OnRollback::replay)
    table.rewound = rewind(config, stored, table.progress);
  table.is_loaded = true;
}

void TableSet::assign(int reader, const std::function<bool(const RoutedTable&)>& is_wanted) {
  const std::scoped_lock lock(mutex_);
  for (RoutedTable& table : tables_) {
    if (table.is_loaded && table.reader == no_reader && is_wanted(table)) table.reader = reader;
  }
}

void TableSet::release(int reader) {
  const std::scoped_lock lock(mutex_);
  for (RoutedTable& table : tables_) {
    if (table.reader == reader) table.reader = no_reader;
  }
}

void TableSet::advance(const Step& step) {
  const std::scoped_lock lock(mutex_);
  for (RoutedTable& table : tables_) {
    if (table.reader == step.reader) table.progress = after_step(std::move(table.progress), step.to);
  }
}

void TableSet::replace_state(const SourceState& from, const SourceState& to) {
  const std::scoped_lock lock(mutex_);
  for (RoutedTable& table : tables_) {
    if (table.progress.at == from) table.progress.at = to;
  }
}

void TableSet::set_state(RoutedTable& table, RoutedState state) {
  const std::scoped_lock lock(mutex_);
  table.state = std::move(state);
}

void TableSet::set_progress(RoutedTable& table, TableProgress progress) {
  const std::scoped_lock lock(mutex_);
  table.progress = std::move(progress);
}

std::int64_t TableSet::new_commit_id() {
  // The random digits tell apart the commits of two instances in one millisecond.
  const std::int64_t id = (now_ms() * 1'000'000) + static_cast<std::int64_t>(random_bits() % 1'000'000);
  return last_commit_id_ = std::max(id, last_commit_id_ + 1 + (id % 1'000));
}

std::string TableSet::roster(const std::vector<Roster::Entry>& committing, const Step& step) const {
  std::unique_lock lock(mutex_);
  Roster roster{.routes = runtime_.config.routes, .streams = remembered_, .entries = committing};
  for (const RoutedTable& table : tables_) {
    const bool moves = step.reader != no_reader && table.reader == step.reader &&
                       !std::ranges::contains(committing, table.name, &Roster::Entry::table);
    roster.entries.push_back(
        {table.name, table.state.commit_id, moves ? after_step(table.progress, step.to) : table.progress});
  }
  lock.unlock();
  return encode(roster);
}

}  // namespace calve::pipeline
