// The stored position of a pipeline with routes. docs/reference/stored-formats.md has the format.
//
// A table that a checkpoint does not change gets no commit, so its own position grows old. Therefore every
// commit also stores a roster, which says how far each of the pipeline's tables has come. An entry holds for
// as long as the table's last commit is the one that the entry names, so a crash between two tables' commits
// leaves nothing that is false.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/routes/route.h"

namespace calve::pipeline {

/// A source's `Position::state`, which many tables share. Null is the source's beginning.
using SourceState = std::shared_ptr<const std::string>;

[[nodiscard]] bool is_same_state(const SourceState& one, const SourceState& other);

/// How much of the source a table holds.
struct TableProgress {
  SourceState at;
  /// By name, the streams that a new route gives it, and of which it holds less than up to `at`.
  std::map<std::string, SourceState> behind;
  /// The streams that it no longer takes, and how much of them it holds.
  std::map<std::string, SourceState> dropped;

  /// Where its next changes start. The streams that are behind catch up first, with those of one state at a
  /// time. Those at the beginning come last, since they may be later files of a folder that it has had
  /// before.
  [[nodiscard]] const SourceState& next_state() const;
};

/// Moves on the streams that are behind and at `next_state`, or else the whole table.
/// States are compared as pointers, so streams that pass the state of others on their way do not take those
/// along. Null says that the streams have caught up.
[[nodiscard]] TableProgress after_step(TableProgress progress, const SourceState& to);

struct Roster {
  struct Entry {
    std::string table;           ///< Empty text stands for the tables of streams that nobody has seen yet.
    std::int64_t commit_id = 0;  ///< The table's last commit; 0 if it has had none.
    TableProgress progress;
  };

  std::vector<Route> routes;
  std::set<source::StreamName> streams;  ///< Those that the source has had, unless its state lists them.
  std::vector<Entry> entries;            ///< A table in a commit has one for before it, and one for after.

  [[nodiscard]] const Entry* find(const std::string& table, std::int64_t commit_id) const;
};

/// What one table stores.
struct RoutedState {
  std::string table;           ///< Its name at the time.
  std::int64_t commit_id = 0;  ///< The same for the tables of one checkpoint, and higher for each later one.
  std::int64_t backfills = 0;  ///< How many of its commits had changes of streams that were behind.
  std::int64_t source_hash = 0;  ///< Tells the pipeline from one of the same name that reads elsewhere.
  std::vector<std::string> key;  ///< The key's columns, if the source has given them.
  std::map<std::string, std::string> declarations;  ///< The source's, by `declarations_key`.
  std::string roster;                               ///< Encoded.
};

/// What a snapshot stores.
struct RoutedCursor {
  std::optional<std::int64_t> backfills;  ///< Nothing if some of the table's streams were behind.
  std::string source;                     ///< Empty text is the beginning.
};

[[nodiscard]] std::string declarations_key(const Route& route);
/// What the table stores for one of the routes; empty if nothing.
[[nodiscard]] std::string declarations_for(const RoutedState& state, const std::vector<Route>& routes,
                                           std::size_t route);

/// Whether a state or a cursor is one of a pipeline with routes.
[[nodiscard]] bool is_routed_state(std::string_view text);

/// The decoders throw `bad_input` on damage, and on a newer version.
[[nodiscard]] std::string encode(const Roster& roster);
[[nodiscard]] Roster decode_roster(std::string_view text);
[[nodiscard]] std::string encode(const RoutedState& state);
[[nodiscard]] RoutedState decode_routed_state(std::string_view text);
[[nodiscard]] std::string encode(const RoutedCursor& cursor);
[[nodiscard]] RoutedCursor decode_routed_cursor(std::string_view text);

}  // namespace calve::pipeline
