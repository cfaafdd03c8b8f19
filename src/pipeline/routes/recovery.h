// Finds a pipeline's tables in the catalog, and works out how much of the source each of them holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "pipeline/routes/stored_table.h"

namespace calve::pipeline {

/// Immutable, and so thread-safe. The runtime must outlive it.
class Recovery {
 public:
  /// Loads every table that a route could write, to find the newest roster.
  explicit Recovery(const Runtime& runtime);

  [[nodiscard]] std::int64_t last_commit_id() const { return last_commit_id_; }
  [[nodiscard]] bool have_routes_changed() const { return newest_.routes != runtime_.config.routes; }
  /// The streams that the source has had.
  [[nodiscard]] const std::set<source::StreamName>& streams() const { return streams_; }
  /// Those of them that a roster must list.
  [[nodiscard]] const std::set<source::StreamName>& remembered() const { return newest_.streams; }
  /// The tables that the pipeline has written and that none of `streams` tells of, each with a route.
  [[nodiscard]] const std::map<std::string, std::size_t>& other_tables() const { return other_tables_; }

  /// The progress of a table that stores `own`, under the routes as they are now. The table without a name
  /// is that of `Roster::Entry`.
  [[nodiscard]] TableProgress progress_of(const std::string& table, const RoutedState& own) const;

  /// If the newest roster does not know the table's last commit, the streams that its own roster lists.
  [[nodiscard]] std::set<source::StreamName> other_streams_of(const RoutedState& own) const;

 private:
  /// For each table, the names of the streams that it takes.
  using StreamsByTable = std::map<std::string, std::set<std::string>>;

  void find_newest_roster();
  /// Takes in what these tables store, and skips those that cannot be read, unless the source is files and
  /// the cause an outage. If they `may_be_others`, it also skips those that have had another source.
  void examine(const std::map<std::string, std::size_t>& tables, bool may_be_others);
  [[nodiscard]] std::set<source::StreamName> streams_of(const Roster& roster) const;

  const Runtime& runtime_;
  std::int64_t last_commit_id_ = 0;
  Roster newest_;
  std::set<source::StreamName> streams_;
  StreamsByTable taken_before_;  ///< Under the newest roster's routes.
  StreamsByTable taken_now_;
  std::map<std::string, std::size_t> other_tables_;
};

}  // namespace calve::pipeline
