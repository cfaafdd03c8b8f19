// Compaction.
#pragma once

#include "base/resources.h"
#include "calve/compaction.h"
#include "commit/open_table.h"

namespace calve::table {

CompactResult compact(commit::OpenTable& table, const CompactOptions& options, const Resources& resources);

}  // namespace calve::table
