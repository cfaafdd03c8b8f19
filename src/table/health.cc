#include "table/health.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/system.h"
#include "model/properties.h"
#include "table/cleanup.h"
#include "table/cleanup/retention.h"
#include "table/compact.h"
#include "table/compact_plan.h"

namespace calve::table {
namespace {

/// With more manifests than this beyond what their size needs, planning a read gets slow.
constexpr std::int64_t most_spare_manifests = 20;

std::int64_t spare_manifests(const plan::TableView& table) {
  const Snapshot* head = table.metadata->head();
  if (head == nullptr) return 0;
  const std::int64_t target_bytes =
      int_property(table.metadata->properties, "commit.manifest.target-size-bytes", 8 << 20, 1);
  std::map<std::pair<int, bool>, std::int64_t> bytes_by_kind;
  std::int64_t spare = 0;
  for (const ManifestFile& manifest : plan::read_manifest_list(table, *head)) {
    bytes_by_kind[{manifest.spec_id, manifest.holds_deletes}] += manifest.size_bytes;
    ++spare;
  }
  for (const auto& [kind, bytes] : bytes_by_kind) spare -= 1 + (bytes / target_bytes);
  return spare;
}

bool may_expire(const TableMetadata& table) { return bool_property(table.properties, "gc.enabled", true); }

void advise_on_files(const TableMetadata& table, std::vector<ContentFile> files, Health& health) {
  const std::vector<plan::FileTask> tasks = plan::match_deletes(table, std::move(files));
  std::size_t to_rewrite = 0;
  for (const FileGroup& group : choose_groups(table, tasks, {})) to_rewrite += group.size();
  if (to_rewrite > 0) {
    health.advice.push_back(
        {cat(to_rewrite, " data files are small, oversized, much deleted from or in an old layout"),
         "compact TABLE"});
  }
  const auto piled_up =
      std::ranges::count_if(tasks, [](const plan::FileTask& task) { return task.deletes.size() > 1; });
  if (health.equality_delete_files > 0) {
    health.advice.push_back({cat(health.equality_delete_files,
                                 " equality delete files slow every read, and some engines refuse them"),
                             "compact TABLE --deletes-only"});
  } else if (piled_up > 0) {
    health.advice.push_back(
        {cat(piled_up, " data files have several delete files each"), "compact TABLE --deletes-only"});
  }
}

}  // namespace

std::vector<PartitionHealth> summarise_partitions(const TableMetadata& table,
                                                  const std::vector<ContentFile>& files) {
  std::map<Partition, PartitionHealth> by_partition;
  for (const ContentFile& file : files) {
    PartitionHealth& sum = by_partition[file.partition];
    ++(file.content == Content::data ? sum.data_files : sum.delete_files);
    sum.rows += file.content == Content::data ? file.rows : 0;
    sum.deleted_rows += file.content == Content::position_deletes ? file.rows : 0;
    sum.bytes += file.content_size_bytes.value_or(file.size_bytes);
  }
  std::vector<PartitionHealth> partitions;
  for (auto& [partition, sum] : by_partition) {
    sum.partition = partition_path(table, partition);
    partitions.push_back(std::move(sum));
  }
  return partitions;
}

Health health(const plan::TableView& table, const Resources& resources) {
  const TableMetadata& metadata = *table.metadata;
  Health health{.snapshots = std::ssize(metadata.snapshots)};
  const Snapshot* head = metadata.head();
  if (head == nullptr) return health;
  health.oldest_snapshot_ms = ancestors(metadata, head).back()->timestamp_ms;
  health.manifests = std::ssize(plan::read_manifest_list(table, *head));

  std::vector<ContentFile> files = plan::live_files(table, head, {}, resources);
  health.partitions = summarise_partitions(metadata, files);
  for (const ContentFile& file : files) {
    if (file.content == Content::data) health.data_file_bytes.push_back(file.size_bytes);
    if (file.content == Content::equality_deletes) ++health.equality_delete_files;
  }
  advise_on_files(metadata, std::move(files), health);
  if (spare_manifests(table) > most_spare_manifests) {
    health.advice.push_back(
        {cat(health.manifests, " manifests slow the planning of every read"), "rewrite-manifests TABLE"});
  }
  if (!may_expire(metadata)) return health;
  if (const std::size_t due = find_outlived(metadata, {}, now_ms()).snapshots.size(); due > 0) {
    health.advice.push_back({cat(due, " snapshots are past their retention"), "expire TABLE"});
  }
  return health;
}

MaintainResult maintain(commit::OpenTable& table, bool dry_run, const Resources& resources) {
  MaintainResult result;
  result.compacted = compact(table, {.partial_progress = true, .dry_run = dry_run}, resources);
  if (!dry_run && spare_manifests(table.view()) > most_spare_manifests)
    result.manifests = rewrite_manifests(table, resources);
  if (may_expire(*table.view().metadata)) {
    result.expired = expire(table, {.dry_run = dry_run}, resources);
  } else {
    resources.warn("no snapshot is expired, since the table sets gc.enabled=false");
  }
  return result;
}

}  // namespace calve::table
