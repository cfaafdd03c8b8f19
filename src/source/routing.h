// What a source knows of a pipeline with routes: which tables take each of its streams.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "input/debezium/envelope.h"
#include "source/mapper.h"
#include "storage/storage.h"

namespace calve::source {

/// A topic, a file or a database's table.
struct StreamName {
  std::string name;    ///< What a route's `from` is matched against.
  std::string topic;   ///< Empty unless it comes from Kafka.
  std::string schema;  ///< These two fill the placeholders of a route's `table`. The first may be empty.
  std::string table;

  auto operator<=>(const StreamName&) const = default;
};

/// A topic's last two dotted parts count as its schema and table.
[[nodiscard]] StreamName name_topic(const std::string& topic);
/// The two folders above a file count as its schema and table, apart from Hive's `name=value` folders.
/// Without a folder, the table is the file's name up to the first dot.
[[nodiscard]] StreamName name_file(const std::string& path);
/// The table that a Debezium event names, or else the topic.
[[nodiscard]] StreamName name_origin(const input::EventOrigin& origin, const std::string& topic);

/// One route into one table. Different threads may use the targets of different tables at once.
class Target {
 public:
  struct Traits {
    std::size_t table = 0;   ///< The same for all targets of one table.
    bool is_shared = false;  ///< The pipeline file asks for several streams to go to this table.
    bool evolves = false;    ///< It has `schema-evolution: add`.
    /// What the source last gave as `StreamChanges::declarations`, or the position of a pipeline that had
    /// no routes. Empty if the route has had no events.
    std::string declarations;
    std::int64_t reload_id = 0;  ///< Changes whenever the user asks for the table to be copied again.
    bool is_verified = false;    ///< Under `Start::verifies`, the other tables are only read for their keys.
  };
  /// The fields of the first records and the source's key, if it has one.
  using Describe = std::function<Schema(int format_version)>;

  virtual ~Target() = default;

  [[nodiscard]] virtual const Traits& traits() const = 0;
  /// Opens the table, or creates it. Returns null if it is missing and the records have no field.
  [[nodiscard]] virtual Mapper* open(const Describe& describe) = 0;
  /// For a record that comes while `open` returns null. Throws `bad_input` unless there are dead letters.
  virtual void reject(input::BadRecord record) = 0;
  /// A table that has stopped takes no more changes from this source. Both are thread-safe.
  [[nodiscard]] virtual bool is_stopped() const = 0;
  virtual void stop() = 0;
};

/// The routes that take a stream, grouped by their table. No group is empty.
using TargetsByTable = std::vector<std::vector<Target*>>;

/// For the thread that polls. It and its targets outlive the source.
class Routing {
 public:
  virtual ~Routing() = default;

  /// Leaves out the tables that are at another position, which another source serves.
  [[nodiscard]] virtual TargetsByTable targets_of(const StreamName& stream) = 0;
  /// Whether any route takes the stream, whichever source serves its table.
  [[nodiscard]] virtual bool is_routed(const StreamName& stream) const = 0;
  /// Notes a stream that the position does not list, so that a route that is added later can find it.
  virtual void remember(const StreamName& stream) = 0;
  /// The streams of this topic that have been remembered, also in earlier runs.
  [[nodiscard]] virtual std::vector<StreamName> streams_in(const std::string& topic) const = 0;
  /// Whether every stream before `Start::until` has been remembered, and has its tables.
  [[nodiscard]] virtual bool knows_all_streams() const = 0;
  /// For a record that does not tell its stream. Throws `SourceHalted`, with `where` in its message, unless
  /// there are dead letters.
  virtual void reject(const std::string& where, input::BadRecord record) = 0;

  /// Whether any route's `columns` or `where` has this word.
  [[nodiscard]] virtual bool mentions(std::string_view word) const = 0;
  /// Whether any route's table may have a key.
  [[nodiscard]] virtual bool has_keys() const = 0;
};

/// Works on the positions of a source that supports routes. Its functions are pure, apart from the last two.
struct PositionAlgebra {
  /// Converts the position of a pipeline that had no routes, which was committed at this time.
  std::function<std::string(const std::string& state, std::int64_t committed_ms)> adopt;
  /// Whether everything before `other` is also before `state`.
  std::function<bool(const std::string& state, const std::string& other)> covers;
  /// The short form of `state` for each of several tables, given the topics that each has taken.
  std::function<std::vector<std::string>(const std::string& state,
                                         const std::vector<std::vector<std::string>>& topics)>
      cursors;
  /// The earlier position that `cursor` stands for. `had_routes` says which kind of pipeline wrote it.
  std::function<std::string(const std::string& state, const std::string& cursor, bool had_routes)> rewind;
  /// The streams before `state` that the source does not `remember`.
  std::function<std::vector<StreamName>(storage::Storage&, const std::string& state)> streams;
  /// Optional. If the source has been told to put away more than `state` covers, the position after that, up
  /// to which tables can catch up. A null `state` is the beginning.
  std::function<std::optional<std::string>(storage::Storage&, const std::string* state)> pass_released;
};

}  // namespace calve::source
