// The tables of a pipeline with routes, and how much of the source each of them holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/routes/recovery.h"

namespace calve::pipeline {

/// Readers are numbered from 1.
inline constexpr int no_reader = 0;

/// Readers' threads use the constant and the atomic members. The rest is for the thread that commits, and
/// only `TableSet` changes `progress` and `state`.
struct RoutedTable {
  const std::size_t index;
  const std::string name;   ///< Empty for the tables that are still to come, as in `Roster::Entry`.
  const std::size_t route;  ///< The one whose settings the table is written with.

  std::atomic<int> reader = no_reader;  ///< At most one gives it changes.
  std::atomic<bool> exists = false;
  std::atomic<std::int64_t> reload_id = 0;
  TableProgress progress;
  RoutedState state;  ///< Without the roster.

  /// While this is false it takes no changes, and `progress` holds only if it has no position of its own.
  bool is_loaded = false;
  bool has_been_loaded = false;
  std::int64_t loaded_ms = 0;  ///< By `now_ms`. 0 if the pipeline has created it since.
  std::optional<TableProgress>
      rewound;                      ///< After a rollback that is to be replayed, until that is committed.
  commit::StoredPosition position;  ///< Without the state.
  bool has_stop_reason = false;     ///< In its properties.
};

/// The runtime must outlive it. Tables keep their addresses. The first group of methods is thread-safe, and
/// the second is for the thread that commits.
class TableSet {
 public:
  /// What a route needs of its table to start decoding.
  struct Known {
    std::vector<std::string> key;
    std::string declarations;
  };
  /// Where a table's changes have come from.
  struct Origins {
    std::set<std::string> topics;
    std::string first_stream;
    std::string other_stream;  ///< Empty if there has been only one.
  };
  /// One step of one reader.
  struct Step {
    int reader = no_reader;
    SourceState to;  ///< As for `after_step`.
  };

  explicit TableSet(const Runtime& runtime);

  /// The routes that take the stream, each with its table, which this adds if it is new.
  [[nodiscard]] std::vector<std::pair<std::size_t, RoutedTable*>> route(const source::StreamName& stream);
  /// Whether the reader gives the table the changes of this stream.
  [[nodiscard]] bool serves(int reader, const RoutedTable& table, const std::string& stream) const;
  /// The streams for which that is so. Nothing stands for all.
  [[nodiscard]] std::optional<std::vector<std::string>> streams_served(int reader,
                                                                       const RoutedTable& table) const;
  [[nodiscard]] Known known_to(const RoutedTable& table, std::size_t route) const;
  void remember(const source::StreamName& stream);
  [[nodiscard]] std::vector<source::StreamName> streams_in(const std::string& topic) const;
  /// The same for all topics.
  [[nodiscard]] std::vector<source::StreamName> streams_of_topics() const;

  /// The first is the one without a name.
  [[nodiscard]] std::vector<RoutedTable*> all();
  [[nodiscard]] Origins origins_of(const RoutedTable& table) const;
  /// Reads the table's position, and applies `on-rollback`. Throws `Superseded`, and whatever keeps the table
  /// from being written.
  void load(RoutedTable& table);
  /// Gives the reader the loaded tables that have none and that `is_wanted` accepts.
  void assign(int reader, const std::function<bool(const RoutedTable&)>& is_wanted);
  void release(int reader);
  /// Moves the reader's tables on.
  void advance(const Step& step);
  /// Gives the tables at `from` a state that means the same.
  void replace_state(const SourceState& from, const SourceState& to);
  void set_state(RoutedTable& table, RoutedState state);
  void set_progress(RoutedTable& table, TableProgress progress);

  [[nodiscard]] std::int64_t new_commit_id();
  /// The encoded roster for a commit that ends the step. `committing` has its tables as they will be after
  /// it.
  [[nodiscard]] std::string roster(const std::vector<Roster::Entry>& committing, const Step& step) const;
  [[nodiscard]] bool have_routes_changed() const { return recovery_.have_routes_changed(); }
  [[nodiscard]] bool has_run_before() const { return recovery_.last_commit_id() != 0; }
  /// Warns of the exact names under `from` that no stream has had.
  void warn_of_unseen_names() const;

 private:
  /// `is_new` says that the pipeline has just met the table's first stream.
  RoutedTable& find_or_add(const std::string& name, std::size_t route, bool is_new);
  std::vector<std::pair<std::size_t, RoutedTable*>> route(const source::StreamName& stream, bool is_new);
  void note_passed_over(const source::StreamName& stream);

  const Runtime& runtime_;
  const Recovery recovery_;
  std::int64_t last_commit_id_;

  mutable std::mutex mutex_;
  std::deque<RoutedTable> tables_;
  std::deque<Origins> origins_;
  std::map<std::string, std::size_t> indices_;
  std::set<source::StreamName> remembered_;
  std::map<std::string, std::vector<source::StreamName>> streams_by_topic_;
  std::set<std::string> unseen_names_;
  std::set<std::string> passed_over_;
};

}  // namespace calve::pipeline
