#include "pipeline/routes/roster.h"

#include <algorithm>
#include <cstddef>

#include "base/compression.h"
#include "base/error.h"
#include "base/text.h"
#include "source/stored_state.h"

namespace calve::pipeline {
namespace {

constexpr std::string_view routed_kind = "routes";
constexpr std::size_t max_roster_bytes = std::size_t{1} << 30;

/// A file's name need not be UTF-8, as JSON must be.
std::string escaped(std::string_view name) { return percent_encode(name, " !*+,-./:=?@[]_`{}"); }
std::string unescaped(const codec::Json& name) { return percent_decode(name.as_text()); }

void write_names(codec::JsonWriter& out, const std::vector<std::string>& names) {
  out.begin_array();
  for (const std::string& name : names) out.text(escaped(name));
  out.end_array();
}

std::vector<std::string> read_names(const codec::Json& names) {
  std::vector<std::string> all;
  for (const codec::Json& name : names.items()) all.push_back(unescaped(name));
  return all;
}

/// Each state is stored once, and entries refer to it by its index. -1 is the beginning.
class StateList {
 public:
  StateList() = default;
  explicit StateList(const codec::Json& stored) {
    for (const codec::Json& state : stored.items())
      states_.push_back(std::make_shared<const std::string>(state.as_text()));
  }

  std::int64_t index_of(const SourceState& state) {
    if (!state) return -1;
    const auto found =
        std::ranges::find_if(states_, [&](const SourceState& known) { return is_same_state(known, state); });
    const std::int64_t index = found - states_.begin();
    if (found == states_.end()) states_.push_back(state);
    return index;
  }

  [[nodiscard]] SourceState at(const codec::Json& stored) const {
    const std::int64_t index = stored.as_long();
    if (index < -1 || index >= std::ssize(states_)) bad_input("a state is missing");
    return index < 0 ? nullptr : states_[index];
  }

  void write(codec::JsonWriter& out) const {
    out.begin_array();
    for (const SourceState& state : states_) out.text(*state);
    out.end_array();
  }

 private:
  std::vector<SourceState> states_;
};

void write_entry(codec::JsonWriter& out, const Roster::Entry& entry, StateList& states) {
  const auto write_streams = [&](std::string_view key, const std::map<std::string, SourceState>& streams) {
    if (streams.empty()) return;
    out.key(key).begin_object();
    for (const auto& [name, state] : streams) out.member(escaped(name), states.index_of(state));
    out.end_object();
  };
  out.begin_object().member("table", escaped(entry.table)).member("commit", entry.commit_id);
  out.member("at", states.index_of(entry.progress.at));
  write_streams("behind", entry.progress.behind);
  write_streams("dropped", entry.progress.dropped);
  out.end_object();
}

Roster::Entry read_entry(const codec::Json& stored, const StateList& states) {
  Roster::Entry entry{
      unescaped(stored.at("table")), stored.at("commit").as_long(), {states.at(stored.at("at"))}};
  for (const codec::Json& stream : stored.members_of("behind"))
    entry.progress.behind[percent_decode(stream.key())] = states.at(stream);
  for (const codec::Json& stream : stored.members_of("dropped"))
    entry.progress.dropped[percent_decode(stream.key())] = states.at(stream);
  if (!entry.progress.at && !entry.progress.behind.empty()) bad_input("a stream is behind the beginning");
  return entry;
}

Roster read_roster(const codec::Json& stored) {
  Roster roster;
  for (const codec::Json& route : stored.at("routes").items()) {
    roster.routes.push_back(
        {read_names(route.at("from")), read_names(route.at("except")), unescaped(route.at("table"))});
  }
  for (const codec::Json& stream : stored.at("streams").items()) {
    const std::vector<std::string> parts = read_names(stream);
    if (parts.size() != 4) bad_input("a stream's name must have four parts");
    roster.streams.insert({parts[0], parts[1], parts[2], parts[3]});
  }
  const StateList states(stored.at("states"));
  for (const codec::Json& entry : stored.at("tables").items())
    roster.entries.push_back(read_entry(entry, states));
  return roster;
}

}  // namespace

bool is_same_state(const SourceState& one, const SourceState& other) {
  return one == other || (one && other && *one == *other);
}

const SourceState& TableProgress::next_state() const {
  for (const auto& [stream, state] : behind) {
    if (state) return state;
  }
  return behind.empty() ? at : behind.begin()->second;
}

TableProgress after_step(TableProgress progress, const SourceState& to) {
  if (progress.behind.empty()) {
    if (to) progress.at = to;
    return progress;
  }
  const SourceState from = progress.next_state();
  for (auto stream = progress.behind.begin(); stream != progress.behind.end();) {
    const bool has_moved = stream->second == from;
    if (has_moved && to) stream->second = to;
    stream = has_moved && !to ? progress.behind.erase(stream) : std::next(stream);
  }
  return progress;
}

const Roster::Entry* Roster::find(const std::string& table, std::int64_t commit_id) const {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.commit_id == commit_id && entry.table == table; });
  return found == entries.end() ? nullptr : &*found;
}

std::string declarations_key(const Route& route) { return escaped(join(route.from, ",")); }

std::string declarations_for(const RoutedState& state, const std::vector<Route>& routes, std::size_t route) {
  const std::map<std::string, std::string>& stored = state.declarations;
  auto own = stored.find(declarations_key(routes[route]));
  // A route whose `from` has been edited goes on with what no route claims.
  if (own == stored.end()) {
    own = std::ranges::find_if(stored, [&](const auto& entry) {
      return !std::ranges::contains(routes, entry.first, declarations_key);
    });
  }
  return own == stored.end() ? "" : own->second;
}

bool is_routed_state(std::string_view text) { return text.starts_with(cat(routed_kind, ':')); }

std::string encode(const Roster& roster) {
  codec::JsonWriter out;
  out.begin_object().key("routes").begin_array();
  for (const Route& route : roster.routes) {
    write_names(out.begin_object().key("from"), route.from);
    write_names(out.key("except"), route.except);
    out.member("table", escaped(route.table)).end_object();
  }
  out.end_array().key("streams").begin_array();
  for (const source::StreamName& stream : roster.streams)
    write_names(out, {stream.name, stream.topic, stream.schema, stream.table});
  StateList states;
  out.end_array().key("tables").begin_array();
  for (const Roster::Entry& entry : roster.entries) write_entry(out, entry, states);
  states.write(out.end_array().key("states"));
  return to_base64(compress(Compression::zstd, out.end_object().finish(), 1));
}

Roster decode_roster(std::string_view text) {
  try {
    const std::optional<std::string> bytes = from_base64(text);
    if (!bytes) bad_input("it is not base64");
    return read_roster(codec::JsonDocument(decompress(Compression::zstd, *bytes, max_roster_bytes)).root());
  } catch (const Error& error) {
    bad_input("the pipeline's roster of tables is damaged: ", error.what());
  }
}

std::string encode(const RoutedState& state) {
  codec::JsonWriter out;
  out.begin_object().member("table", escaped(state.table)).member("commit", state.commit_id);
  write_names(out.member("backfills", state.backfills).member("source", state.source_hash).key("key"),
              state.key);
  out.key("declarations").begin_object();
  for (const auto& [route, declarations] : state.declarations) out.member(route, declarations);
  return source::write_state(routed_kind,
                             out.end_object().member("roster", state.roster).end_object().finish());
}

RoutedState decode_routed_state(std::string_view text) {
  RoutedState state;
  source::read_state(text, routed_kind, [&](const codec::Json& stored) {
    state = {.table = unescaped(stored.at("table")),
             .commit_id = stored.at("commit").as_long(),
             .backfills = stored.at("backfills").as_long(),
             .source_hash = stored.at("source").as_long(),
             .key = read_names(stored.at("key")),
             .roster = cat(stored.at("roster").as_text())};
    for (const codec::Json& route : stored.members_of("declarations"))
      state.declarations.emplace(route.key(), route.as_text());
  });
  return state;
}

std::string encode(const RoutedCursor& cursor) {
  codec::JsonWriter out;
  out.begin_object().member("backfills", cursor.backfills).member("source", cursor.source);
  return source::write_state(routed_kind, out.end_object().finish());
}

RoutedCursor decode_routed_cursor(std::string_view text) {
  RoutedCursor cursor;
  source::read_state(text, routed_kind, [&](const codec::Json& stored) {
    cursor = {stored.find_long("backfills"), cat(stored.at("source").as_text())};
  });
  return cursor;
}

}  // namespace calve::pipeline
