// The second step of compaction: writing a group's live rows anew. It commits nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/resources.h"
#include "table/compact_moves.h"
#include "table/compact_plan.h"

namespace calve::table {

struct Rewrite {
  std::int64_t read_snapshot = 0;
  FileGroup inputs;
  std::vector<ContentFile> outputs;  ///< The caller's to commit or to `discard`.
  RowMoves moves;
};

/// `group` is from the snapshot `read_snapshot` of `table`. Of the options it takes the strategy, the order
/// and the target size. The caller must not be one of the pool's tasks. After a failure no file is left.
/// Rewrites that are held at the same time can share `moves_store`; without one, each has its own.
[[nodiscard]] Rewrite rewrite_group(const plan::TableView& table, std::int64_t read_snapshot, FileGroup group,
                                    const CompactOptions& options, const Resources& resources,
                                    std::shared_ptr<data::SpillFile> moves_store = {});

/// Throws `bad_input` if `rewrite_group` would refuse these options.
void validate(const CompactOptions& options, const TableMetadata& table);

/// Removes the outputs of a rewrite that will not be committed.
void discard(const Rewrite& rewrite, storage::Storage& storage) noexcept;

}  // namespace calve::table
