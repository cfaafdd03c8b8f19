// Rows for an upsert, some of which delete their key.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "input/input.h"

namespace calve::ingest {

/// A boolean column of the input. The name is one that Iceberg reserves.
inline constexpr const char* deleted_column = "_deleted";

/// `rows` has that column. The result reads as events, with `input::EventKind` after the schema's columns,
/// unless the schema has such a column itself. A delete needs only `key`; empty means the identifier fields.
[[nodiscard]] std::unique_ptr<input::Source> with_marked_deletes(std::unique_ptr<input::Source> rows,
                                                                 std::vector<std::string> key);

}  // namespace calve::ingest
