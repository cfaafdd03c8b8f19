#include "model/metadata.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace calve {
namespace {

template <typename T>
const T& with_id(const std::vector<T>& all, int id, std::string_view what) {
  const auto found = std::ranges::find(all, id, &T::id);
  if (found == all.end()) bad_input("the table has no ", what, " with the id ", id);
  return *found;
}

}  // namespace

const Schema& TableMetadata::schema(int id) const { return with_id(schemas, id, "schema"); }
const PartitionSpec& TableMetadata::spec(int id) const { return with_id(specs, id, "partition spec"); }
const SortOrder& TableMetadata::sort_order() const {
  return with_id(sort_orders, default_sort_order_id, "sort order");
}

const Snapshot* TableMetadata::find_snapshot(std::int64_t id) const {
  // From the end, since the newest are the ones most asked for.
  const auto found =
      std::find_if(snapshots.rbegin(), snapshots.rend(), [id](const auto& each) { return each->id == id; });
  return found == snapshots.rend() ? nullptr : found->get();
}

const Snapshot* TableMetadata::head(std::string_view ref) const {
  const auto found = refs.find(ref);
  return found == refs.end() ? nullptr : &snapshot(found->second.snapshot_id);
}

const Snapshot& TableMetadata::snapshot(std::int64_t id) const {
  if (const Snapshot* found = find_snapshot(id)) return *found;
  bad_input("the table has no snapshot ", id, "; it may have expired");
}

std::vector<const Snapshot*> ancestors(const TableMetadata& table, const Snapshot* from) {
  std::unordered_map<std::int64_t, const Snapshot*> unvisited(table.snapshots.size());
  for (const auto& snapshot : table.snapshots) unvisited.emplace(snapshot->id, snapshot.get());
  std::vector<const Snapshot*> chain;
  while (from != nullptr) {
    chain.push_back(from);
    unvisited.erase(from->id);
    const auto parent = from->parent_id ? unvisited.find(*from->parent_id) : unvisited.end();
    from = parent == unvisited.end() ? nullptr : parent->second;
  }
  return chain;
}

bool is_ancestor(const TableMetadata& table, std::int64_t ancestor_id, const Snapshot* of) {
  return std::ranges::contains(ancestors(table, of), ancestor_id, &Snapshot::id);
}

const Snapshot* write_base(const TableMetadata& table, std::string_view branch) {
  return table.head(table.refs.contains(branch) ? branch : main_branch);
}

const Field* find_field_in_any_schema(const TableMetadata& table, int id) {
  if (const Field* current = find_field(table.schema(), id)) return current;
  const Field* newest = nullptr;
  int newest_schema_id = -1;
  for (const Schema& schema : table.schemas) {
    const Field* field = schema.id > newest_schema_id ? find_field(schema, id) : nullptr;
    if (field == nullptr) continue;
    newest = field;
    newest_schema_id = schema.id;
  }
  return newest;
}

std::vector<Field> partition_type(const TableMetadata& table, int spec_id) {
  const PartitionSpec& spec = table.spec(spec_id);
  Schema sources;
  for (const PartitionField& field : spec.fields) {
    if (const Field* source = find_field_in_any_schema(table, field.source_id))
      sources.fields.push_back(*source);
  }
  return partition_type(spec, sources);
}

std::string partition_path(const TableMetadata& table, const Partition& partition) {
  return partition_path(table.spec(partition.spec_id), partition_type(table, partition.spec_id), partition);
}

}  // namespace calve
