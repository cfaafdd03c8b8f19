// A checkpoint that ends with the source's table being emptied.
#pragma once

#include "ingest/engine/engine.h"

namespace calve::ingest::engine {

/// Removes every row of the branch or, under `soft-delete`, applies the events and marks every row.
WriteResult commit_truncation(Engine& engine, const Checkpoint& checkpoint);

}  // namespace calve::ingest::engine
