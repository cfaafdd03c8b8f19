#include "input/target.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/error.h"
#include "base/text.h"

namespace calve::input {

std::string no_such_column(const Target& target, std::string_view name, const std::vector<Field>& known) {
  std::vector<std::string> names;
  for (const Field& field : known) names.push_back(field.name);
  return cat("the table has no such column; ",
             target.is_events ? "set schema-evolution to add or ignore" : "add it with --merge-schema",
             suggest(name, names));
}

data::Batch with_kinds(const data::Batch& rows, std::string kinds) {
  kinds.resize(rows->num_rows(), static_cast<char>(EventKind::upsert));
  const auto column =
      std::make_shared<arrow::Int8Array>(rows->num_rows(), arrow::Buffer::FromString(std::move(kinds)));
  return data::unwrap(
      rows->AddColumn(rows->num_columns(), arrow::field("_event_kind", arrow::int8(), false), column));
}

}  // namespace calve::input
