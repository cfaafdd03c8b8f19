#include "table/cleanup/retention.h"

#include <unordered_set>

#include "base/error.h"
#include "model/properties.h"

namespace calve::table {

Outlived find_outlived(const TableMetadata& table, const ExpireOptions& options, std::int64_t now_ms) {
  constexpr std::int64_t five_days_ms = 432'000'000;
  const Properties& properties = table.properties;
  const std::int64_t default_cutoff_ms = options.older_than_ms.value_or(
      now_ms - int_property(properties, "history.expire.max-snapshot-age-ms", five_days_ms));
  const std::int64_t default_count =
      options.retain_last.value_or(int_property(properties, "history.expire.min-snapshots-to-keep", 1));
  const std::int64_t default_ref_age_ms =
      int_property(properties, "history.expire.max-ref-age-ms", INT64_MAX);
  if (options.retain_last && default_count < 1)
    bad_input("at least 1 snapshot must be retained, not ", default_count);
  std::unordered_set<std::int64_t> named;
  for (const std::int64_t id : options.snapshots) named.insert(table.snapshot(id).id);

  Outlived outlived;
  std::unordered_set<std::int64_t> retained;
  std::unordered_set<std::int64_t> reached;
  for (const auto& [name, ref] : table.refs) {
    const Snapshot* head = table.find_snapshot(ref.snapshot_id);
    const Retention& retention = ref.retention;
    if (name != main_branch &&
        (head == nullptr ||
         now_ms - head->timestamp_ms > retention.max_ref_age_ms.value_or(default_ref_age_ms))) {
      outlived.refs.push_back(name);
      continue;
    }
    if (named.contains(ref.snapshot_id)) {
      bad_input("cannot expire snapshot ", ref.snapshot_id, " while ", quote(name), " points at it");
    }
    retained.insert(ref.snapshot_id);
    reached.insert(ref.snapshot_id);
    if (ref.type == RefType::tag) continue;

    const std::int64_t cutoff_ms =
        retention.max_snapshot_age_ms ? now_ms - *retention.max_snapshot_age_ms : default_cutoff_ms;
    std::int64_t still_owed = retention.min_snapshots_to_keep.value_or(default_count);
    bool keeping = true;
    for (const Snapshot* snapshot : ancestors(table, head)) {
      keeping = keeping && (still_owed-- > 0 || snapshot->timestamp_ms >= cutoff_ms);
      if (keeping) retained.insert(snapshot->id);
      reached.insert(snapshot->id);
    }
  }

  for (const auto& snapshot : table.snapshots) {
    // One that no ref reaches may be staged, and is kept while it is young.
    const bool stays = retained.contains(snapshot->id) ||
                       (!reached.contains(snapshot->id) && snapshot->timestamp_ms >= default_cutoff_ms);
    if (!stays || named.contains(snapshot->id)) outlived.snapshots.push_back(snapshot->id);
  }
  return outlived;
}

}  // namespace calve::table
