// From a user's definition to a new table.
#pragma once

#include <optional>

#include "calve/definition.h"
#include "model/edit.h"

namespace calve::table {

/// The definition's, which may also be given as the property `format-version`.
[[nodiscard]] int format_version_of(const TableDefinition& definition);

/// `inferred` stands in for a schema that the definition lacks. Key columns become required.
[[nodiscard]] NewTable define_table(const TableDefinition& definition, std::optional<Schema> inferred = {});

/// Names the codec, as Java does in a new table: without it, other engines would write gzip.
[[nodiscard]] NewTable with_default_properties(NewTable table);

/// Throws `bad_input` if the table differs from what the definition states.
void check_agrees(const TableDefinition& definition, const TableMetadata& table);

}  // namespace calve::table
