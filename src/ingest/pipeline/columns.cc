#include "ingest/pipeline/columns.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "data/evaluate.h"
#include "input/kafka/messages.h"

namespace calve::ingest {
namespace {

using Path = ColumnMap::Path;

/// Whether the text is nothing but a name, perhaps dotted.
bool is_path(std::string_view text) {
  bool quoted = false;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '`') {
      quoted = !quoted;
    } else if (!quoted && std::isalnum(byte) == 0 && byte < 0x80 && letter != '_' && letter != '.') {
      return false;
    }
  }
  const std::string word = lower(text);
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0 || text[0] == '.';
  return !is_number && word != "true" && word != "false" && word != "null";
}

bool is_prefix(const Path& prefix, const Path& path) {
  return prefix.size() <= path.size() &&
         std::equal(prefix.begin(), prefix.end(), path.begin(), equals_ignoring_case);
}

void add_decoded(input::EventOptions& decode, Field field, const Path& path) {
  if (path != Path{field.name}) decode.paths[field.id] = path;
  decode.schema.fields.push_back(std::move(field));
}

void add_input(input::EventOptions& decode, Type type, const Path& path, int& last_id) {
  std::vector<Field> fields{{.name = join_name(path), .type = std::move(type)}};
  while (find_name(decode.schema.fields, fields[0].name)) fields[0].name += '_';
  assign_fresh_ids(fields, last_id);
  add_decoded(decode, std::move(fields[0]), path);
}

/// The decoded fields, with their ids, under the names and structs that the records have.
Schema as_in_records(const input::EventOptions& decode, int last_id) {
  Schema schema;
  for (Field field : decode.schema.fields) {
    const Path path = path_of(decode, field);
    std::vector<Field>* level = &schema.fields;
    for (std::size_t depth = 0; depth + 1 < path.size(); ++depth) {
      if (!find_name(*level, path[depth])) level->push_back({++last_id, path[depth], struct_type({})});
      level = &(*level)[*find_name(*level, path[depth])].type.fields;
    }
    field.name = path.back();
    level->push_back(std::move(field));
  }
  return schema;
}

/// Binds the expression, and adds to `decode` the fields that it alone uses. They have the types that
/// the records show; a field that is absent there, or text, takes the first type with which it binds.
Expr bind_expression(const std::string& text, const Type& target, input::EventOptions& decode, int& last_id,
                     const std::function<const Schema&()>& records) {
  const std::vector<Type> fallbacks{primitive(TypeId::string), target, primitive(TypeId::float64),
                                    primitive(TypeId::timestamptz)};
  std::exception_ptr first_error;
  for (const Type& fallback : fallbacks) {
    input::EventOptions trial = decode;
    for (const Path& path : mentioned_columns(text)) {
      if (find_holder(trial, path) != nullptr) continue;
      const std::optional<FieldPath> found = find_path(records(), path);
      const bool known = found && found->field().type.id != TypeId::string;
      add_input(trial, known ? found->field().type : fallback, path, last_id);
    }
    try {
      Expr expression = parse_expression(text, as_in_records(trial, last_id), target);
      decode = std::move(trial);
      return expression;
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

void check_present(const arrow::Array& values, const Field& field, bool is_key, const arrow::Array& kinds) {
  if (values.null_count() == 0 || (!is_key && !field.required)) return;
  const std::int8_t* kind = static_cast<const arrow::Int8Array&>(kinds).raw_values();
  for (std::int64_t row = 0; row < values.length(); ++row) {
    if (values.IsNull(row) && (is_key || kind[row] != std::to_underlying(input::EventKind::remove))) {
      bad_input("the expression gives null, but the column needs a value");
    }
  }
}

/// For a dead letter, once the record's own text is gone.
std::string describe_event(const Schema& schema, const arrow::RecordBatch& event) {
  std::vector<std::string> parts;
  for (int i = 0; i < std::ssize(schema.fields); ++i) {
    const Field& field = schema.fields[i];
    const arrow::Array& column = *event.column(i);
    if (column.IsNull(0)) continue;
    parts.push_back(
        cat(field.name, '=',
            is_nested(field.type) ? column.ToString() : to_text(data::value_at(column, 0), field.type)));
  }
  return join(parts, ", ");
}

/// Finds the bad rows by halving.
void find_good_rows(const ColumnPlan& plan, const data::Batch& decoded, std::int64_t first,
                    const RejectRow& reject, std::vector<std::int64_t>& rows) {
  const std::int64_t count = decoded->num_rows();
  try {
    std::ignore = to_events(plan, decoded);
    for (std::int64_t row = first; row < first + count; ++row) rows.push_back(row);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::bad_input) throw;
    if (count == 1) return reject(first, describe_event(plan.decode.schema, *decoded), error.what());
    find_good_rows(plan, decoded->Slice(0, count / 2), first, reject, rows);
    find_good_rows(plan, decoded->Slice(count / 2), first + (count / 2), reject, rows);
  }
}

}  // namespace

Path path_of(const input::EventOptions& decode, const Field& field) {
  const auto found = decode.paths.find(field.id);
  return found == decode.paths.end() ? Path{field.name} : found->second;
}

const Field* find_holder(const input::EventOptions& decode, const Path& path) {
  const auto found = std::ranges::find_if(
      decode.schema.fields, [&](const Field& field) { return is_prefix(path_of(decode, field), path); });
  return found == decode.schema.fields.end() ? nullptr : &*found;
}

Schema source_fields(const ColumnPlan& plan) {
  return as_in_records(plan.decode, std::max(highest_field_id(plan.decode.schema), first_input_field_id));
}

data::Batch to_events(const ColumnPlan& plan, const data::Batch& decoded) {
  const int kind_index = decoded->num_columns() - 1;
  const data::Column kinds = decoded->column(kind_index);
  arrow::FieldVector fields;
  std::vector<data::Column> columns;
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    const ColumnPlan::Output& output = plan.outputs[i];
    const Field& field = plan.table.fields[i];
    fields.push_back(data::to_arrow(field));
    if (!output.expression) {
      columns.push_back(decoded->column(output.decoded_index));
      continue;
    }
    try {
      columns.push_back(data::evaluate(*output.expression, plan.decode.schema, decoded));
      check_present(*columns.back(), field, output.is_key, *kinds);
    } catch (const Error& error) {
      throw_error(error.code(), cat("column ", quote(field.name), ": ", error.what()));
    }
  }
  fields.push_back(decoded->schema()->field(kind_index));
  columns.push_back(kinds);
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), decoded->num_rows(), std::move(columns));
}

data::Batch to_good_events(const ColumnPlan& plan, const data::Batch& decoded, const RejectRow& reject) {
  try {
    return to_events(plan, decoded);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::bad_input) throw;
  }
  std::vector<std::int64_t> rows;
  find_good_rows(plan, decoded, 0, reject, rows);
  if (rows.empty()) return nullptr;
  const std::int64_t count = std::ssize(rows);
  const data::Column indices =
      std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(rows)));
  return to_events(plan, data::take(decoded, indices));
}

ColumnMap::ColumnMap(const Schema& table, std::vector<int> key) : key_(std::move(key)) {
  for (const Field& field : table.fields) {
    const bool is_metadata = field.name.starts_with(cat(input::kafka::metadata_name, '.'));
    rules_[field.id] = {.field = field, .path = is_metadata ? split_name(field.name) : Path{field.name}};
  }
}

ColumnMap::ColumnMap(const PipelineConfig& config, const Schema& table)
    : is_change_stream_(config.stream || config.source.read.format == "debezium-json") {
  const UpsertOptions options = bind_upsert_options(config, table);
  key_ = options.key;
  for (const Field& field : table.fields) {
    rules_[field.id] = {
        .field = field, .path = {field.name}, .filled_later = field.id == options.soft_delete};
  }
  const Setting columns = config.top["columns"];
  for (const Setting& entry : columns.members()) {
    Rule& rule = rules_.at(find_column(table, entry.name, entry).id);
    const std::string text(trim(columns.require(entry.name).text()));
    rule.setting = entry;
    rule.path = entry.blame([&] {
      if (is_path(text)) return split_name(text);
      std::ignore = mentioned_columns(text);  // Finds bad syntax before any file arrives.
      return Path{};
    });
  }
  for (const LookupConfig& lookup : config.lookups) {
    for (const LookupColumn& output : lookup.columns) {
      Rule& rule = rules_.at(find_column(table, output.column.text(), output.column).id);
      if (rule.setting.present()) rule.setting.refuse("a lookup fills this column too; keep one of the two");
      rule.filled_later = true;
    }
  }
}

ColumnPlan ColumnMap::plan(const Schema& table, const std::function<Schema()>& record_schema) {
  std::vector<std::size_t> order;
  for (const Field& field : table.fields) {
    rules_.try_emplace(field.id, Rule{.path = {field.name}}).first->second.field = field;
    order.push_back(order.size());
  }
  const auto rule_at = [&](std::size_t index) -> const Rule& { return rules_.at(table.fields[index].id); };
  // A value is decoded once: a struct before its members, and a column of its own name before a copy.
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    const Rule& rule = rule_at(index);
    return std::tuple(rule.path.empty(), rule.path.size(), rule.setting.present());
  });

  ColumnPlan plan{.table = table, .outputs = std::vector<ColumnPlan::Output>(table.fields.size())};
  std::optional<Schema> records;
  const auto infer_once = [&]() -> const Schema& {
    return records ? *records : records.emplace(record_schema());
  };
  int last_id = first_input_field_id;
  for (const std::size_t index : order) {
    const Rule& rule = rule_at(index);
    ColumnPlan::Output& output = plan.outputs[index];
    output.is_key = std::ranges::find(key_, rule.field.id) != key_.end();
    if (!rule.path.empty() && find_holder(plan.decode, rule.path) == nullptr) {
      output.decoded_index = static_cast<int>(plan.decode.schema.fields.size());
      add_decoded(plan.decode, rule.field, rule.path);
      if (rule.filled_later) plan.decode.schema.fields.back().required = false;
      if (output.is_key) plan.decode.key_field_ids.push_back(rule.field.id);
      continue;
    }
    const std::string text = rule.path.empty() ? rule.setting.text() : join_name(rule.path);
    output.expression = rule.setting.blame(
        [&] { return bind_expression(text, rule.field.type, plan.decode, last_id, infer_once); });
    if (!output.is_key || !is_change_stream_) continue;
    // The decoder must see when an update changes what the key is made from.
    for (const Field& source :
         columns_holding(plan.decode.schema, referenced_fields(*output.expression)).fields) {
      std::vector<int>& key = plan.decode.key_field_ids;
      if (std::ranges::find(key, source.id) == key.end()) key.push_back(source.id);
    }
  }
  for (const auto& [id, rule] : rules_) {
    if (find_field(table, id) == nullptr && !rule.path.empty() &&
        find_holder(plan.decode, rule.path) == nullptr) {
      add_input(plan.decode, rule.field.type, rule.path, last_id);
    }
  }
  return plan;
}

bool ColumnMap::reads(std::string_view name) const {
  return std::ranges::any_of(rules_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.sources(),
                               [&](const Path& path) { return equals_ignoring_case(path[0], name); });
  });
}

std::vector<std::string> ColumnMap::key_sources() const {
  std::vector<std::string> names;
  for (const int id : key_) {
    for (const Path& path : rules_.at(id).sources()) names.push_back(path.front());
  }
  return names;
}

}  // namespace calve::ingest
