// The schema of an input that is to be merged into a table's.
#pragma once

#include "input/input.h"

namespace calve::input {

/// As `Source::infer_schema`. But text has no types of its own, so it gets those of the table's fields,
/// widened only if a value needs it.
[[nodiscard]] Schema infer_for_merging(Source& source, const Schema& table, int format_version);

}  // namespace calve::input
