// The functions of edit.h that concern requirements.

#include <algorithm>
#include <set>

#include "base/error.h"
#include "model/edit.h"

namespace calve {
namespace {

std::optional<std::int64_t> ref_target(const TableMetadata& table, const std::string& name) {
  const auto found = table.refs.find(name);
  return found == table.refs.end() ? std::nullopt : std::optional(found->second.snapshot_id);
}

template <typename... Kinds>
bool has_any(const std::vector<Update>& updates) {
  return std::ranges::any_of(updates,
                             [](const Update& each) { return (std::holds_alternative<Kinds>(each) || ...); });
}

/// Gives what has changed, or nothing.
struct Check {
  const TableMetadata& table;

  std::string operator()(const require::Create&) const {
    return table.uuid.empty() ? "" : "the table exists already";
  }
  std::string operator()(const require::Uuid& wanted) const {
    return changed(wanted.uuid != table.uuid, "the table's uuid");
  }
  std::string operator()(const require::Ref& wanted) const {
    return changed(ref_target(table, wanted.name) != wanted.snapshot_id, "the ref " + quote(wanted.name));
  }
  std::string operator()(const require::LastColumnId& wanted) const {
    return changed(wanted.id != table.last_column_id, "the last column id");
  }
  std::string operator()(const require::CurrentSchema& wanted) const {
    return changed(wanted.id != table.current_schema_id, "the schema");
  }
  std::string operator()(const require::LastPartitionId& wanted) const {
    return changed(wanted.id != table.last_partition_id, "the last partition field id");
  }
  std::string operator()(const require::DefaultSpec& wanted) const {
    return changed(wanted.id != table.default_spec_id, "the partition spec");
  }
  std::string operator()(const require::DefaultSortOrder& wanted) const {
    return changed(wanted.id != table.default_sort_order_id, "the sort order");
  }

  static std::string changed(bool differs, std::string_view what) {
    return differs ? cat(what, " has changed") : "";
  }
};

}  // namespace

std::vector<Requirement> requirements_for(const TableMetadata& base, const std::vector<Update>& updates) {
  if (base.uuid.empty()) return {require::Create{}};
  std::vector<Requirement> requirements{require::Uuid{base.uuid}};
  std::set<std::string> refs;
  for (const Update& each : updates) {
    if (const auto* set = std::get_if<update::SetRef>(&each)) refs.insert(set->name);
    if (const auto* removal = std::get_if<update::RemoveRef>(&each)) refs.insert(removal->name);
  }
  // Which snapshots may go was decided from where every ref stood.
  if (has_any<update::RemoveSnapshots>(updates)) {
    for (const auto& [name, ref] : base.refs) refs.insert(name);
  }
  for (const std::string& name : refs) requirements.emplace_back(require::Ref{name, ref_target(base, name)});
  if (has_any<update::AddSchema>(updates))
    requirements.emplace_back(require::LastColumnId{base.last_column_id});
  if (has_any<update::SetCurrentSchema>(updates))
    requirements.emplace_back(require::CurrentSchema{base.current_schema_id});
  if (has_any<update::AddSpec>(updates))
    requirements.emplace_back(require::LastPartitionId{base.last_partition_id});
  if (has_any<update::SetDefaultSpec>(updates))
    requirements.emplace_back(require::DefaultSpec{base.default_spec_id});
  if (has_any<update::SetDefaultSortOrder>(updates))
    requirements.emplace_back(require::DefaultSortOrder{base.default_sort_order_id});
  return requirements;
}

std::optional<std::string> unmet_requirement(const TableMetadata& base,
                                             const std::vector<Requirement>& requirements) {
  for (const Requirement& requirement : requirements) {
    if (std::string change = std::visit(Check{base}, requirement); !change.empty()) return change;
  }
  return std::nullopt;
}

}  // namespace calve
