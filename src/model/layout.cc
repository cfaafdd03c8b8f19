#include "model/layout.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace calve {
namespace {

void validate_source(std::string_view purpose, int source_id, const Transform& transform,
                     const Schema& schema) {
  const auto source = find_path(schema, source_id);
  if (!source) bad_input("the table is ", purpose, " by field ", source_id, ", which is not in the schema");
  if (transform.kind == TransformKind::unrecognised) {
    bad_input("the table is ", purpose, " by the transform ", quote(transform.name),
              ", which Calve does not support");
  }
  if (source->in_collection())
    bad_input("a table cannot be ", purpose, " by ", quote(source->name()),
              ", which is inside a list or map");
  if (!applies_to(transform, source->field().type)) {
    bad_input("the transform ", to_string(transform), " does not apply to column ", quote(source->name()),
              " of type ", to_string(source->field().type));
  }
}

}  // namespace

std::strong_ordering Partition::operator<=>(const Partition& other) const {
  if (spec_id != other.spec_id) return spec_id <=> other.spec_id;
  return std::lexicographical_compare_three_way(values.begin(), values.end(), other.values.begin(),
                                                other.values.end(), compare);
}

bool is_unpartitioned(const PartitionSpec& spec) {
  return std::ranges::all_of(spec.fields, [](const PartitionField& field) {
    return field.transform.kind == TransformKind::always_null;
  });
}

std::vector<Field> partition_type(const PartitionSpec& spec, const Schema& schema) {
  std::vector<Field> type;
  for (const PartitionField& field : spec.fields) {
    const Field* source = find_field(schema, field.source_id);
    type.push_back({.id = field.field_id,
                    .name = field.name,
                    .type = result_type(field.transform, source != nullptr ? source->type : Type{})});
  }
  return type;
}

std::string partition_path(const PartitionSpec& spec, const std::vector<Field>& type,
                           const Partition& partition) {
  std::vector<std::string> folders;
  for (std::size_t i = 0; i < spec.fields.size(); ++i) {
    const std::string value = to_human(spec.fields[i].transform, type.at(i).type, partition.values.at(i));
    folders.push_back(cat(url_encode(spec.fields[i].name), '=', url_encode(value)));
  }
  return join(folders, "/");
}

void validate(const PartitionSpec& spec, const Schema& schema) {
  std::set<std::string_view> names;
  std::set<int> ids;
  for (const PartitionField& field : spec.fields) {
    if (!names.insert(field.name).second) bad_input("two partition fields are named ", quote(field.name));
    if (!ids.insert(field.field_id).second) bad_input("two partition fields have the id ", field.field_id);
    // Version 1 drops a field by making it void, after which its column may go too.
    if (field.transform.kind == TransformKind::always_null) continue;
    validate_source("partitioned", field.source_id, field.transform, schema);
    const auto namesake = std::ranges::find(schema.fields, field.name, &Field::name);
    if (namesake != schema.fields.end() && namesake->id != field.source_id) {
      bad_input("the partition field ", quote(field.name), " has the name of another column");
    }
  }
}

void validate(const SortOrder& order, const Schema& schema) {
  for (const SortField& field : order.fields)
    validate_source("sorted", field.source_id, field.transform, schema);
}

}  // namespace calve
