#include "model/sql/draft.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace calve::sql {
namespace {

std::vector<PartitionField> keeping_places(const Draft& draft) {
  std::vector<PartitionField> wanted = draft.partition_fields;
  // Those that are `void` already come back below, under a name that is free.
  std::erase_if(wanted, [](const PartitionField& field) {
    return field.field_id != 0 && field.transform.kind == TransformKind::always_null;
  });
  const std::vector<PartitionField> named = wanted;
  std::vector<PartitionField> fields = draft.base.spec().fields;
  for (PartitionField& field : fields) {
    const auto kept =
        std::ranges::find_if(wanted, [&](const auto& other) { return same_term(field, other); });
    if (kept != wanted.end()) {
      field.name = kept->name;
      wanted.erase(kept);
      continue;
    }
    field.transform = {.kind = TransformKind::always_null};
    if (std::ranges::contains(named, field.name, &PartitionField::name))
      field.name += cat('_', field.field_id);
  }
  fields.insert(fields.end(), wanted.begin(), wanted.end());
  return fields;
}

void add_property_updates(const Draft& draft, std::vector<Update>& updates) {
  update::SetProperties set;
  update::RemoveProperties removed;
  for (const auto& [key, value] : draft.properties) {
    const auto old = draft.base.properties.find(key);
    if (old == draft.base.properties.end() || old->second != value) set.properties.emplace(key, value);
  }
  for (const auto& entry : draft.base.properties) {
    if (!draft.properties.contains(entry.first)) removed.keys.push_back(entry.first);
  }
  if (!removed.keys.empty()) updates.emplace_back(std::move(removed));
  if (!set.properties.empty()) updates.emplace_back(std::move(set));
}

}  // namespace

const PartitionField* find_equivalent(const TableMetadata& table, const PartitionField& field) {
  const PartitionField* found = nullptr;
  for (const PartitionSpec& spec : table.specs) {
    for (const PartitionField& other : spec.fields) {
      if (!same_term(field, other)) continue;
      if (spec.id == table.default_spec_id) return &other;
      found = &other;
    }
  }
  return found;
}

PartitionSpec spec_of(const Draft& draft) {
  PartitionSpec spec{.fields = draft.format_version == 1 ? keeping_places(draft) : draft.partition_fields};
  int last_id = draft.base.last_partition_id;
  for (PartitionField& field : spec.fields) {
    if (field.field_id != 0) continue;
    const PartitionField* known = draft.format_version == 1 ? nullptr : find_equivalent(draft.base, field);
    // After an upgrade from version 1, a `void` field may still hold the id.
    const bool free =
        known != nullptr && !std::ranges::contains(spec.fields, known->field_id, &PartitionField::field_id);
    field.field_id = free ? known->field_id : ++last_id;
  }
  return spec;
}

std::vector<Update> updates_for(const Draft& draft) {
  const TableMetadata& base = draft.base;
  const PartitionSpec spec = spec_of(draft);
  const bool new_schema = draft.schema.fields != base.schema().fields ||
                          draft.schema.identifier_field_ids != base.schema().identifier_field_ids;
  const bool new_spec = spec.fields != base.spec().fields;
  const bool new_order = draft.sort_order.fields != base.sort_order().fields;

  std::vector<Update> updates;
  if (draft.format_version != base.format_version)
    updates.emplace_back(update::UpgradeFormat{draft.format_version});
  if (new_schema) {
    validate(draft.schema, draft.format_version);
    updates.insert(updates.end(), {update::AddSchema{draft.schema}, update::SetCurrentSchema{}});
  }
  if (new_schema || new_spec) validate(spec, draft.schema);
  if (new_spec) updates.insert(updates.end(), {update::AddSpec{spec}, update::SetDefaultSpec{}});
  if (new_order) {
    validate(draft.sort_order, draft.schema);
    updates.insert(updates.end(), {update::AddSortOrder{draft.sort_order}, update::SetDefaultSortOrder{}});
  }
  if (draft.location != base.location) updates.emplace_back(update::SetLocation{draft.location});
  add_property_updates(draft, updates);
  return updates;
}

}  // namespace calve::sql
