#include "pipeline/routes/stored_table.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/compression.h"
#include "base/text.h"
#include "commit/open_table.h"
#include "model/properties.h"
#include "pipeline/database/reload_request.h"
#include "pipeline/table_position.h"
#include "source/stored_state.h"

namespace calve::pipeline {
namespace {

std::string note_key(const TableConfig& config) { return property_key(config, "routes"); }
std::string stop_key(const TableConfig& config) { return property_key(config, "stopped"); }

/// A pipeline without routes is one whose only route takes every stream.
RoutedState adopt(const TableConfig& config, const TableMetadata& table,
                  const commit::StreamPosition& position) {
  const SourceState at = std::make_shared<const std::string>(
      config.source->positions->adopt(position.state, last_checkpoint_ms(config, table)));
  RoutedState state{.table = catalog::to_string(config.name),
                    .commit_id = -(position.epoch + 1),
                    .declarations = {{"", position.state}}};
  // Where events name their tables, only reading them again shows which streams there have been.
  state.roster = encode(Roster{.routes = {{.from = {"*"}, .table = state.table}},
                               .entries = {{.progress = {config.source->may_have_keys ? nullptr : at}},
                                           {state.table, state.commit_id, {at}}}});
  return state;
}

}  // namespace

TableConfig route_config(const PipelineConfig& config, std::size_t route, const std::string& table) {
  TableConfig own = config.route_tables[route];
  own.route = route;
  const Setting where = own.settings["table"];
  if (table.starts_with("``."))
    where.refuse(cat("the source gives no {schema} for ", quote(table.substr(3)),
                     "; write a namespace, as in 'db.{table}'"));
  own.name = where.blame([&] { return catalog::parse_table_name(table); });
  const auto keeps_letters = [&](const TableConfig& other) {
    return other.dead_letters && other.dead_letters->table == own.name;
  };
  if (std::ranges::any_of(config.route_tables, keeps_letters))
    where.refuse(cat(quote(table), " is the table of the dead letters; give them another"));
  return own;
}

std::int64_t source_hash_of(const PipelineConfig& config) { return crc32_of(config.source->name); }

StoredTable load_stored_table(const Runtime& runtime, const TableConfig& config) {
  const std::optional<catalog::LoadedTable> loaded = runtime.catalog->load(config.name);
  if (!loaded) return {};
  const plan::TableView view = commit::OpenTable::read_only(*loaded).view();
  const Properties& properties = view.metadata->properties;
  StoredTable stored{.view = view,
                     .position = commit::find_position(view, config.branch, config.pipeline),
                     .has_stop_reason = properties.contains(stop_key(config)),
                     .reload_id = requested_reload(config, *view.metadata)};
  if (const auto note = find_property(properties, note_key(config))) stored.note = decode_routed_state(*note);
  if (std::optional<commit::StreamPosition>& latest = stored.position.latest) {
    stored.state = is_routed_state(latest->state) ? decode_routed_state(latest->state)
                                                  : adopt(config, *view.metadata, *latest);
    latest->state = {};
  }
  return stored;
}

void store_note(const Runtime& runtime, const TableConfig& config, const RoutedState& note,
                std::int64_t next_epoch) {
  const auto updates = [&](commit::Attempt& attempt) -> std::vector<Update> {
    const commit::StoredPosition now = commit::find_position(attempt.table, config.branch, config.pipeline);
    if (now.latest && now.latest->epoch >= next_epoch) throw Superseded(config);
    return {update::SetProperties{{{note_key(config), encode(note)}}}};
  };
  commit::OpenTable::load(runtime.catalog, config.name).commit({.updates = updates});
}

void store_stop_reason(const Runtime& runtime, const TableConfig& config, const std::string& reason) {
  const std::string json =
      codec::JsonWriter().begin_object().member("reason", printable(reason)).end_object().finish();
  set_property(runtime.catalog, config, stop_key(config),
               reason.empty() ? "" : source::write_state("stopped", json));
}

std::string stop_reason_of(const TableConfig& config, const TableMetadata& table) {
  std::string reason;
  if (const auto stored = find_property(table.properties, stop_key(config)))
    source::read_state(*stored, "stopped",
                       [&](const codec::Json& json) { reason = json.at("reason").as_text(); });
  return reason;
}

TableProgress rewind(const TableConfig& config, const StoredTable& stored, TableProgress progress) {
  const std::string text = cursor_on_branch(config, stored.view.value());
  if (text.empty()) return {};
  const bool had_routes = is_routed_state(text);
  const RoutedCursor cursor = had_routes ? decode_routed_cursor(text) : RoutedCursor{0, text};
  if (cursor.backfills != stored.state.backfills) {
    conflict("cannot replay: the rollback of ", quote(catalog::to_string(config.name)),
             " undoes some of what a new route has caught up on; drop the table to have it filled again, or "
             "start with --set on-rollback=continue");
  }
  if (cursor.source.empty() || !progress.at) return {};
  const source::PositionAlgebra& positions = config.source->positions.value();
  progress.at =
      std::make_shared<const std::string>(positions.rewind(*progress.at, cursor.source, had_routes));
  for (auto* streams : {&progress.behind, &progress.dropped}) {
    for (auto& [name, state] : *streams) {
      if (state && positions.covers(*state, *progress.at)) state = progress.at;
    }
  }
  return progress;
}

}  // namespace calve::pipeline
