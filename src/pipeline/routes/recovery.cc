#include "pipeline/routes/recovery.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/outage.h"
#include "base/system.h"
#include "base/text.h"

namespace calve::pipeline {
namespace {

using StreamNames = std::set<std::string>;

std::map<std::string, StreamNames> streams_by_table(const std::vector<Route>& routes,
                                                    const std::set<source::StreamName>& streams) {
  std::map<std::string, StreamNames> tables;
  for (const source::StreamName& stream : streams) {
    for (const RouteMatch& match : match_routes(routes, stream)) tables[match.table].insert(stream.name);
  }
  return tables;
}

StreamNames streams_for(const std::map<std::string, StreamNames>& tables, const std::string& table) {
  const auto found = tables.find(table);
  return found == tables.end() ? StreamNames{} : found->second;
}

/// A stream that the table has lost stays where it is. One that it has gained goes on from there, or else
/// starts at the beginning.
TableProgress after_route_change(TableProgress progress, const StreamNames& before, const StreamNames& now) {
  if (!progress.at) return progress;
  for (const std::string& name : before) {
    if (now.contains(name)) continue;
    const auto behind = progress.behind.extract(name);
    if (const SourceState held = behind ? behind.mapped() : progress.at) progress.dropped[name] = held;
  }
  for (const std::string& name : now) {
    if (before.contains(name)) continue;
    const auto dropped = progress.dropped.extract(name);
    const SourceState held = dropped ? dropped.mapped() : nullptr;
    if (!is_same_state(held, progress.at)) progress.behind[name] = held;
  }
  return progress;
}

std::optional<std::size_t> route_that_may_write(const std::vector<Route>& routes, const std::string& table) {
  const auto found =
      std::ranges::find_if(routes, [&](const Route& route) { return may_write(route, table); });
  return found == routes.end() ? std::nullopt : std::optional<std::size_t>(found - routes.begin());
}

/// A namespace without a placeholder is listed by itself, since a user may not be allowed to see the others.
std::set<catalog::Namespace> namespaces_of(const std::vector<Route>& routes, catalog::Catalog& catalog,
                                           bool with_fixed_tables) {
  std::set<catalog::Namespace> all;
  for (const Route& route : routes) {
    if (!with_fixed_tables && !route.table.contains('{')) continue;
    catalog::Namespace parts = split_name(route.table);
    parts.pop_back();
    if (parts.empty() || join(parts, ".").contains('{'))
      return std::ranges::to<std::set>(catalog.list_namespaces());
    all.insert(std::move(parts));
  }
  std::erase_if(all, [&](const catalog::Namespace& each) { return !catalog.namespace_properties(each); });
  return all;
}

}  // namespace

Recovery::Recovery(const Runtime& runtime) : runtime_(runtime) {
  find_newest_roster();
  const std::vector<Route>& routes = runtime.config.routes;
  streams_ = streams_of(newest_);
  taken_before_ = streams_by_table(newest_.routes, streams_);
  taken_now_ = streams_by_table(routes, streams_);
  std::erase_if(other_tables_, [&](const auto& entry) { return taken_before_.contains(entry.first); });
  // A table may have had only files that the source has since forgotten.
  for (const Roster::Entry& entry : newest_.entries) {
    if (entry.table.empty() || entry.commit_id == 0 || taken_before_.contains(entry.table)) continue;
    if (const auto route = route_that_may_write(routes, entry.table))
      other_tables_.emplace(entry.table, *route);
  }
}

void Recovery::find_newest_roster() {
  const std::vector<Route>& routes = runtime_.config.routes;
  std::map<std::string, std::size_t> tables = fixed_tables(routes);
  // Files are numbered as they are read, so a pipeline must not start a second count when its routes have
  // changed. The tables beside its own may be those of routes that are gone.
  const bool reads_files = !runtime_.config.source->is_server;
  std::map<std::string, std::size_t> neighbours;
  for (const catalog::Namespace& name_space : namespaces_of(routes, *runtime_.catalog, reads_files)) {
    for (const catalog::TableName& name : runtime_.catalog->list_tables(name_space)) {
      const std::string table = catalog::to_string(name);
      if (const auto route = route_that_may_write(routes, table)) {
        tables.emplace(table, *route);
      } else if (reads_files) {
        neighbours.emplace(table, 0);
      }
    }
  }
  examine(neighbours, true);
  // A table that the roster lists may hold a newer one, although its route is gone.
  for (std::set<std::string> examined; !tables.empty();) {
    examine(tables, false);
    examined.insert_range(std::views::keys(tables));
    tables.clear();
    for (const Roster::Entry& entry : newest_.entries) {
      if (!entry.table.empty() && !examined.contains(entry.table)) tables.emplace(entry.table, 0);
    }
  }
}

void Recovery::examine(const std::map<std::string, std::size_t>& tables, bool may_be_others) {
  const auto list = std::ranges::to<std::vector<std::pair<std::string, std::size_t>>>(tables);
  std::vector<StoredTable> found(list.size());
  ThreadPool threads(runtime_.resources.pool->threads());
  const std::int64_t start_ms = steady_ms();
  threads.parallel_for(list.size(), [&](std::size_t i) {
    try {
      found[i] = load_stored_table(runtime_, route_config(runtime_.config, list[i].second, list[i].first));
      found[i].view.reset();
    } catch (const Error& error) {
      // It may be somebody else's. If it is not, it stops when it is needed.
      if (runtime_.config.source->is_server || !has_outage_since(start_ms)) return;
      fail("cannot load ", quote(list[i].first),
           ", which may hold the order in which the pipeline has read its files: ", error.what());
    }
  });
  std::map<std::int64_t, const RoutedState*> states;
  for (std::size_t i = 0; i < list.size(); ++i) {
    // A second instance, whose clock is ahead, may have left a newest roster that lacks this table.
    if (found[i].state.commit_id != 0 && may_write(runtime_.config.routes[list[i].second], list[i].first))
      other_tables_.insert(list[i]);
    for (const RoutedState* state : {&found[i].state, &found[i].note}) {
      if (may_be_others && state->source_hash != source_hash_of(runtime_.config)) continue;
      if (state->commit_id != 0 && (last_commit_id_ == 0 || state->commit_id > last_commit_id_))
        states.emplace(state->commit_id, state);
    }
  }
  for (const auto& [id, state] : std::views::reverse(states)) {
    try {
      newest_ = decode_roster(state->roster);
      last_commit_id_ = id;
      return;
    } catch (const Error&) {
      continue;  // An older roster is still true.
    }
  }
}

std::set<source::StreamName> Recovery::streams_of(const Roster& roster) const {
  std::set<source::StreamName> streams = roster.streams;
  std::set<SourceState> states;
  for (const Roster::Entry& entry : roster.entries) {
    if (entry.progress.at && states.insert(entry.progress.at).second)
      streams.insert_range(
          runtime_.config.source->positions->streams(*runtime_.source.storage, *entry.progress.at));
  }
  return streams;
}

TableProgress Recovery::progress_of(const std::string& table, const RoutedState& own) const {
  const StreamNames now = streams_for(taken_now_, table);
  // A table that has been renamed is listed under its old name, until a later roster has the new one.
  for (const std::string& name : {table, own.commit_id == 0 ? table : own.table}) {
    if (const Roster::Entry* entry = newest_.find(name, own.commit_id))
      return after_route_change(entry->progress, streams_for(taken_before_, name), now);
  }
  if (own.commit_id == 0) {
    // Without an entry it has had no changes, unless it has been dropped or its route is new.
    const Roster::Entry* unseen = newest_.find("", 0);
    const bool lacks_nothing = unseen != nullptr &&
                               std::ranges::includes(streams_for(taken_before_, table), now) &&
                               !std::ranges::contains(newest_.entries, table, &Roster::Entry::table);
    return {lacks_nothing ? unseen->progress.at : nullptr};
  }
  const Roster roster = decode_roster(own.roster);
  const Roster::Entry* entry = roster.find(own.table, own.commit_id);
  if (entry == nullptr) bad_input("the pipeline's roster of tables is damaged: it lacks ", quote(own.table));
  const std::set<source::StreamName> streams = streams_of(roster);
  return after_route_change(entry->progress, streams_for(streams_by_table(roster.routes, streams), own.table),
                            streams_for(streams_by_table(runtime_.config.routes, streams), table));
}

std::set<source::StreamName> Recovery::other_streams_of(const RoutedState& own) const {
  if (own.commit_id == 0 || std::ranges::contains(newest_.entries, own.commit_id, &Roster::Entry::commit_id))
    return {};
  return decode_roster(own.roster).streams;
}

}  // namespace calve::pipeline
