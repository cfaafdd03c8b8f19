// Committing changes to a table's schema, layout and properties.
#pragma once

#include <string>
#include <vector>

#include "commit/open_table.h"

namespace calve::table {

/// All the clauses in one commit. Beyond `alter_updates`, it keeps the name mapping up to date and
/// refuses to drop a column that the spec of a live manifest uses.
void alter(commit::OpenTable& table, const std::vector<std::string>& clauses);

/// Commits `merge_schema_updates`. In a transaction, whose files then carry the new ids, it is a
/// conflict if another writer has changed the schema otherwise by the time it lands.
void merge_schema(commit::OpenTable& table, const Schema& incoming);

}  // namespace calve::table
