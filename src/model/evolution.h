// Changes to a table's schema, layout and properties, as updates. They throw `bad_input`.
#pragma once

#include <string_view>
#include <vector>

#include "model/edit.h"

namespace calve {

/// One clause of Spark's ALTER TABLE.
[[nodiscard]] std::vector<Update> alter_updates(const TableMetadata& table, std::string_view clause);

/// Adds the fields of `incoming` that the table lacks, matched by name and at any depth, as optional,
/// and widens those that need it. A field whose types differ otherwise is left as it is.
/// No updates if nothing changes.
[[nodiscard]] std::vector<Update> merge_schema_updates(const TableMetadata& table, const Schema& incoming);

/// CREATE OR REPLACE: a new definition and an empty `main`, keeping the history and, by name, the ids.
[[nodiscard]] std::vector<Update> replacement_updates(const TableMetadata& table,
                                                      const NewTable& replacement);

}  // namespace calve
