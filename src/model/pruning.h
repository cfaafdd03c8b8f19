// What statistics prove about a filter. A row matches when the filter is true for it, not null.
#pragma once

#include <functional>

#include "model/content_file.h"
#include "model/expression.h"
#include "model/metadata.h"

namespace calve {

/// What is known of one column over some rows. The default knows nothing.
struct ColumnRange {
  Value lower;  ///< Of the values that are neither null nor NaN; null if not known.
  Value upper;
  bool may_have_null = true;
  bool may_have_nan = true;
  bool may_have_others = true;
};

/// False only if no row can match; for row groups.
[[nodiscard]] bool might_match(const Expr& filter, const std::function<ColumnRange(int field_id)>& range_of);

/// From partition values and column metrics. For a delete file: whether it might delete a matching row.
[[nodiscard]] bool might_match(const Expr& filter, const TableMetadata& table, const ContentFile& file);
[[nodiscard]] bool might_match(const Expr& filter, const TableMetadata& table, const ManifestFile& manifest);

/// True only if every row of the file matches. Without metrics, it judges the whole partition.
[[nodiscard]] bool must_match(const Expr& filter, const TableMetadata& table, const ContentFile& file);

}  // namespace calve
