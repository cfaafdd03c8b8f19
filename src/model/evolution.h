// Changes to a table's schema, layout and properties, as updates. They throw `bad_input`.
#pragma once

#include <string>
#include <vector>

#include "model/edit.h"

namespace calve {

/// Clauses of Spark's ALTER TABLE, applied in order. Each text may hold several, with `;` between.
[[nodiscard]] std::vector<Update> alter_updates(const TableMetadata& table,
                                                const std::vector<std::string>& clauses);

/// Adds the fields of `incoming` that the table lacks, matched by name and at any depth, as optional,
/// and widens those that need it. A field whose types differ otherwise is left as it is.
/// No updates if nothing changes.
[[nodiscard]] std::vector<Update> merge_schema_updates(const TableMetadata& table, const Schema& incoming);

/// CREATE OR REPLACE: a new definition and an empty `main`, keeping the history and, by name, the ids.
[[nodiscard]] std::vector<Update> replacement_updates(const TableMetadata& table,
                                                      const NewTable& replacement);

}  // namespace calve
