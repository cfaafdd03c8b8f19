#include "data/stored_field.h"

#include <arrow/type.h>

#include <algorithm>

#include "data/parquet_int96.h"

namespace calve::data {
namespace {

std::vector<StoredField> describe(const arrow::FieldVector& fields, int first_leaf) {
  std::vector<StoredField> stored;
  stored.reserve(fields.size());
  for (const auto& field : fields) {
    const arrow::DataType& type = *field->type();
    const arrow::DataType& holder = type.id() == arrow::Type::MAP ? *type.field(0)->type() : type;
    stored.push_back({.field = field,
                      .id = field_id_of(*field),
                      .first_leaf = first_leaf,
                      .leaves = leaf_count(type),
                      .children = describe(holder.fields(), first_leaf)});
    first_leaf += stored.back().leaves;
  }
  return stored;
}

void map_field(StoredField& stored, std::string_view name, const codec::NameMapping& mapping) {
  const auto entry = std::ranges::find_if(mapping, [&](const codec::MappedField& candidate) {
    return stored.id ? candidate.id == stored.id : std::ranges::contains(candidate.names, name);
  });
  if (entry == mapping.end()) return;
  stored.mapped = !stored.id;
  stored.id = entry->id;
  // Writers name the parts of lists and maps as they please.
  if (stored.field->type()->id() == arrow::Type::LIST) {
    map_field(stored.children[0], "element", entry->fields);
  } else if (stored.field->type()->id() == arrow::Type::MAP) {
    map_field(stored.children[0], "key", entry->fields);
    map_field(stored.children[1], "value", entry->fields);
  } else {
    apply_mapping(stored.children, entry->fields);
  }
}

void add_names(codec::NameMapping& mapping, const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    auto entry = std::ranges::find(mapping, std::optional(field.id), &codec::MappedField::id);
    if (entry == mapping.end()) entry = mapping.insert(entry, {.id = field.id});
    if (!std::ranges::contains(entry->names, field.name)) entry->names.push_back(field.name);
    add_names(entry->fields, field.type.fields);
  }
}

}  // namespace

std::vector<StoredField> stored_fields(const arrow::Schema& schema) { return describe(schema.fields(), 0); }

void apply_mapping(std::vector<StoredField>& fields, const codec::NameMapping& mapping) {
  for (StoredField& stored : fields) map_field(stored, stored.field->name(), mapping);
}

codec::NameMapping mapping_from_schema(const Schema& schema) {
  codec::NameMapping mapping;
  add_names(mapping, schema.fields);
  return mapping;
}

codec::NameMapping mapping_from_history(const TableMetadata& table) {
  codec::NameMapping mapping = mapping_from_schema(table.schema());
  for (auto schema = table.schemas.rbegin(); schema != table.schemas.rend(); ++schema) {
    add_names(mapping, schema->fields);
  }
  return mapping;
}

}  // namespace calve::data
