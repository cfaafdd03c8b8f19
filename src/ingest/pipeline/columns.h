// From the fields of a source's records to the columns of the table.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ingest/pipeline/config.h"
#include "input/events.h"
#include "model/expression.h"

namespace calve::ingest {

/// The ids of fields that are decoded only for expressions to use start here.
inline constexpr int first_input_field_id = 1 << 30;

/// How records become events for one version of the table's schema.
struct ColumnPlan {
  struct Output {
    int decoded_index = 0;
    std::optional<Expr> expression;  ///< Over `decode.schema`, in place of a decoded column.
    bool is_key = false;
  };

  Schema table;
  input::EventOptions decode;   ///< With `schema`, `key_field_ids` and `paths` filled in.
  std::vector<Output> outputs;  ///< One for each of the table's columns.
};

/// Throws `bad_input` if an expression fails for an event, or leaves a required column null.
[[nodiscard]] data::Batch to_events(const ColumnPlan& plan, const data::Batch& decoded);

/// It remembers each column as it first saw it, so that the source need not follow another engine's
/// renaming or dropping of one. For one thread at a time.
class ColumnMap {
 public:
  using Path = std::vector<std::string>;

  ColumnMap(const PipelineConfig& config, const Schema& table);

  /// `record_schema` is called only if an expression needs the type of a field that is no column.
  [[nodiscard]] ColumnPlan plan(const Schema& table, const std::function<Schema()>& record_schema);

  /// What `schema-evolution: add` merges into the table: the records' fields that no column or
  /// expression takes, and the table's own types for those that it has.
  [[nodiscard]] static Schema unused_fields(const ColumnPlan& plan, Schema records);

 private:
  struct Rule {
    Field field;
    Path path;                  ///< Empty for an expression.
    Setting setting;            ///< Absent if the column is read by its name.
    bool filled_later = false;  ///< By a lookup, or as the mark of a soft delete.
  };

  std::map<int, Rule> rules_;
  std::vector<int> key_;
  bool is_change_stream_;
};

}  // namespace calve::ingest
