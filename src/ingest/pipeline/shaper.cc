#include "ingest/pipeline/shaper.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>

#include "base/system.h"
#include "base/text.h"
#include "ingest/pipeline/evolution.h"
#include "input/columnar.h"
#include "model/ddl.h"

namespace calve::ingest {
namespace {

constexpr std::string_view kind_name = "_event_kind";

void put_fields(Schema& into, const Schema& records, bool replaces) {
  for (const Field& field : records.fields) {
    const std::optional<int> known = find_name(into.fields, field.name);
    if (!known) into.fields.push_back(field);
    if (known && replaces) into.fields[*known] = field;
  }
}

/// `conform` knows no `EventKind`, so the kinds go through it as the last column, an int.
data::Batch with_narrow_kinds(const data::Batch& rows) {
  const int last = rows->num_columns() - 1;
  const std::int32_t* kinds = rows->column_data(last)->GetValues<std::int32_t>(1);
  return input::with_kinds(data::unwrap(rows->RemoveColumn(last)),
                           std::string(kinds, kinds + rows->num_rows()));
}

}  // namespace

Shaper::Shaper(const SourceContext& context)
    : config_(context.config),
      table_(&context.table),
      evolution_(config_.schema_evolution),
      warn_(context.resources.warn),
      on_bad_record_(context.on_bad_record),
      schema_(table_->current()),
      columns_(config_, *schema_) {}

Shaper::Shaper(const PipelineConfig& config, Schema columns, std::vector<int> key)
    : config_(config),
      schema_(std::make_shared<const Schema>(std::move(columns))),
      columns_(*schema_, std::move(key)) {}

int Shaper::format_version() const {
  return table_ != nullptr ? table_->format_version() : newest_format_version;
}

void Shaper::refresh(std::int64_t patience_ms) {
  if (table_ == nullptr || steady_ms() - refreshed_ms_ < patience_ms) return;
  refreshed_ms_ = steady_ms();
  if (const auto before = std::exchange(schema_, table_->current()); before != schema_) plan_.reset();
}

void Shaper::learn(const Schema& records) {
  put_fields(records_, records, true);
  plan_.reset();
}

const ColumnPlan& Shaper::plan(const std::function<Schema()>& sample) {
  if (plan_) return *plan_;
  return plan_.emplace(columns_.plan(*schema_, [&] {
    Schema records = records_;
    if (sample) put_fields(records, sample(), false);
    return records;
  }));
}

void Shaper::evolve(const Schema& records) {
  if (evolution_ != SchemaEvolution::add) return;
  const Schema usable = as_new_columns({.fields = records.fields}, format_version());
  table_->plan_evolution(wider_fields(plan(), usable));
  table_->plan_evolution(new_fields(plan(), usable));
  refresh();
}

std::optional<std::string> Shaper::find_objection(const Schema& before, const Schema& now) {
  const bool is_lookup = table_ == nullptr;
  for (const SourceChange& change : find_changes(plan(), before, now)) {
    const std::string name = join(change.path, ".");
    if (!change.now) {
      const auto is_it = [&](const std::string& listed) { return equals_ignoring_case(listed, name); };
      if (std::ranges::any_of(config_.dropped_columns, is_it)) continue;
      const std::string problem = cat("its column ", quote(name), " was dropped or renamed");
      if (is_lookup) return cat(problem, "; correct the lookup's columns");
      if (evolution_ != SchemaEvolution::ignore) {
        return cat(problem,
                   "; do the same to the table with calve alter, or list it under 'dropped-columns' ",
                   "to have nulls from here on");
      }
      warn_(cat("the source's column ", quote(name), " was dropped or renamed, and is null from here on"));
      continue;
    }
    // Where it goes on, every value is still converted without loss or refused.
    const int version = format_version();
    if (evolution_ == SchemaEvolution::ignore || can_widen(*change.now, change.column, version)) continue;
    const bool widens = can_widen(change.column, *change.now, 1) || can_widen(change.before, *change.now, 1);
    if (widens && evolution_ == SchemaEvolution::add) continue;
    return cat(
        "its column ", quote(name), " has changed from ", printable(to_sql(change.before)), " to ",
        printable(to_sql(*change.now)),
        widens ? "; set 'schema-evolution: add' to have the table follow"
               : ", which a table's column cannot; rename the table's column and add one of the new "
                 "type with calve alter, or set 'schema-evolution: ignore' to go on while the values fit");
  }
  return {};
}

void Shaper::follow(const std::string& source, const Schema* before, const Schema& now) {
  // An expression that uses a field which has vanished must still bind, for the message to be about that.
  if (before != nullptr) put_fields(records_, *before, false);
  learn(now);
  if (before != nullptr && find_objection(*before, now)) {
    refresh();
    if (const std::optional<std::string> objection = find_objection(*before, now)) {
      throw SourceHalted(cat(source, ": ", *objection));
    }
  }
  evolve(now);
}

void Shaper::ignore(const std::string& field) const {
  if (warn_) warn_(cat("the source's field ", quote(field), " is not in the table, and is ignored"));
}

std::vector<data::Batch> Shaper::convert(const std::string& source, const data::Batch& rows) {
  const ColumnPlan& columns = plan();
  input::Target target{.path = source,
                       .name = source,
                       .schema = columns.decode.schema,
                       .key_field_ids = columns.decode.key_field_ids,
                       .paths = columns.decode.paths,
                       .on_bad_record = on_bad_record_};
  target.schema.fields.push_back({.id = INT32_MAX, .name = cat(kind_name), .type = primitive(TypeId::int32)});
  std::string unknown;
  target.on_unknown = [&](const std::string& name) {
    if (evolution_ == SchemaEvolution::ignore || find_name(schema_->fields, name)) return ignore(name);
    unknown = name;
  };
  data::BatchStream conformed =
      input::conformed({.batches = [once = rows]() mutable { return std::exchange(once, nullptr); }},
                       std::make_shared<const input::Target>(std::move(target)), {});
  std::vector<data::Batch> events;
  const RejectRow reject = [&](std::int64_t /*row*/, std::string text, std::string_view cause) {
    if (!on_bad_record_) bad_input(source, ", row ", quote(text), ": ", cause);
    on_bad_record_({.file = source, .cause = cat(cause), .text = std::move(text)});
  };
  while (const data::Batch decoded = conformed()) {
    if (!unknown.empty()) break;
    if (data::Batch good = to_good_events(columns, with_narrow_kinds(decoded), reject)) {
      events.push_back(std::move(good));
    }
  }
  if (unknown.empty()) return events;
  throw SourceHalted(cat(source, ", column ", quote(unknown),
                         ": the table has no such column; set schema-evolution to add or ignore"));
}

}  // namespace calve::ingest
