// A pipeline's events: inserts, updates and deletes, in source order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/resources.h"
#include "calve/rows.h"
#include "data/read_ahead.h"
#include "storage/storage.h"

namespace calve::input {

/// The int8 column that follows the schema's in a batch of events.
enum class EventKind : std::int8_t {
  upsert = 0,
  remove = 1,  ///< It has the key, and whatever else the source told.
};

struct BadRecord {
  std::string file;
  std::int64_t line = 0;  ///< From 1; the row, in a file that has no lines.
  std::string cause;
  std::string text;  ///< The record as it was, where it was text.
};

enum class UnknownField : std::uint8_t { fail, ignore };

struct EventOptions {
  /// `format` may also be `debezium-json`, where an update that changes the key gives two events.
  ReadOptions read;
  /// An upsert must have the required fields, and every event the key's.
  Schema schema;
  std::vector<int> key_field_ids;
  /// Field id to the path of its value in the record, where that is not just its name.
  std::map<int, std::vector<std::string>> paths;
  UnknownField unknown_field = UnknownField::fail;  ///< An ignored one is warned of, once.
  /// Takes each bad record, which is then left out, on any thread. Without it the first one throws.
  std::function<void(BadRecord)> on_bad_record;
};

/// `root` is the folder below which Hive-style names give columns. Absent fields are null, or their
/// write default.
[[nodiscard]] data::Splits read_events(const storage::FileInfo& file, std::string_view root,
                                       const EventOptions& options, storage::StoragePtr storage,
                                       const Resources& resources);

/// The schema that the file's records have, for `schema-evolution: add`. Fields of text that are `known`
/// keep their types, unless they need wider ones.
[[nodiscard]] Schema infer_event_schema(const storage::FileInfo& file, std::string_view root,
                                        const ReadOptions& options, int format_version,
                                        storage::StoragePtr storage, const Resources& resources,
                                        std::vector<Field> known = {});

}  // namespace calve::input
