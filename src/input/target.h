// What the records of one file must become.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/batch.h"
#include "input/events.h"

namespace calve::input {

struct Target {
  std::string path;
  std::string name;  ///< The file, as messages call it.
  Schema schema;     ///< The values that the file's folders give are in it as write defaults.
  /// Batches of events have an `EventKind` after the schema's columns.
  bool is_events = false;
  std::vector<int> key_field_ids;
  std::map<int, std::vector<std::string>> paths;
  /// Without these two, a field that the schema lacks is bad, and a bad record throws.
  std::function<void(const std::string& field)> on_unknown;
  std::function<void(BadRecord)> on_bad_record;
  std::function<void(std::string_view)> warn;
};

using TargetPtr = std::shared_ptr<const Target>;

/// The cause to give for a field that is not among `known`.
[[nodiscard]] std::string no_such_column(const Target& target, std::string_view name,
                                         const std::vector<Field>& known);

/// Appends the column of `EventKind`s; all are upserts if `kinds` is empty.
[[nodiscard]] data::Batch with_kinds(const data::Batch& rows, std::string kinds = {});

}  // namespace calve::input
