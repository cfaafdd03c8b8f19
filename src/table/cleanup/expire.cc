#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "commit/manifest_writer.h"
#include "commit/stream_position.h"
#include "plan/partition_set.h"
#include "storage/location.h"
#include "table/cleanup.h"
#include "table/cleanup/reach.h"
#include "table/cleanup/retention.h"

namespace calve::table {
namespace {

using Snapshots = std::vector<std::shared_ptr<const Snapshot>>;

/// How often the search for unused files starts again because another expiry has got in between.
constexpr int max_searches = 5;

/// Files that expired snapshots have and retained ones may not. They are compared by canonical path, since
/// a file may have been added again under another spelling.
class Candidates {
 public:
  void add(const ContentFile& file) {
    Kind& kind = kinds_[file.content == Content::data ? 0 : 1];
    kind.by_name[std::string(storage::file_name(file.path))].insert(file.path);
    kind.partitions.insert(file.partition);
  }

  void spare(const ContentFile& file) {
    auto& by_name = kinds_[file.content == Content::data ? 0 : 1].by_name;
    const auto found = by_name.find(storage::file_name(file.path));
    if (found == by_name.end()) return;
    if (found->second.erase(file.path) == 0 || !found->second.empty()) {
      const std::string live = canonical_path(file.path);
      std::erase_if(found->second, [&](const std::string& path) { return canonical_path(path) == live; });
    }
    if (found->second.empty()) by_name.erase(found);
  }

  [[nodiscard]] bool might_be_in(const ManifestFile& manifest, const TableMetadata& table) const {
    const Kind& kind = kinds_[manifest.holds_deletes ? 1 : 0];
    if (kind.by_name.empty() || !plan::has_live_files(manifest)) return false;
    // One Puffin file serves many partitions, and a data file may have been added again under another spec.
    if (manifest.holds_deletes || kind.partitions.begin()->spec_id != manifest.spec_id ||
        kind.partitions.rbegin()->spec_id != manifest.spec_id) {
      return true;
    }
    return plan::might_hold(manifest, kind.partitions, table);
  }

  void append_to(std::vector<std::string>& files) const {
    for (const Kind& kind : kinds_) {
      for (const auto& [name, paths] : kind.by_name) files.insert(files.end(), paths.begin(), paths.end());
    }
  }

 private:
  struct Kind {
    std::map<std::string, std::set<std::string>, std::less<>> by_name;
    plan::PartitionSet partitions;
  };
  std::array<Kind, 2> kinds_;  ///< Data, then deletes.
};

/// The files that `expired` reach and the snapshots of `table` do not.
std::vector<std::string> unused_files(const plan::TableView& table, const Snapshots& expired,
                                      const Resources& resources) {
  const ManifestsByPath old = manifests_of(table, expired, IfMissing::skip, resources);
  const ManifestsByPath kept = manifests_of(table, table.metadata->snapshots, IfMissing::fail, resources);
  std::vector<const ManifestFile*> dropped;
  for (const auto& [path, manifest] : old) {
    if (!kept.contains(path)) dropped.push_back(&manifest);
  }
  Candidates candidates;
  for_each_live_file(table, dropped, IfMissing::skip, resources,
                     [&](const ContentFile& file) { candidates.add(file); });

  // Most candidates have only moved to a newer manifest. Reading those first usually leaves none.
  for (const bool shared : {false, true}) {
    std::vector<const ManifestFile*> to_read;
    for (const auto& [path, manifest] : kept) {
      if (old.contains(path) == shared && candidates.might_be_in(manifest, *table.metadata))
        to_read.push_back(&manifest);
    }
    for_each_live_file(table, to_read, IfMissing::fail, resources,
                       [&](const ContentFile& file) { candidates.spare(file); });
  }

  std::vector<std::string> files;
  candidates.append_to(files);
  for (const ManifestFile* manifest : dropped) files.push_back(manifest->path);
  std::set<std::string> lists;
  for (const auto& snapshot : expired) lists.insert(snapshot->manifest_list);
  for (const auto& snapshot : table.metadata->snapshots) lists.erase(snapshot->manifest_list);
  lists.erase("");
  files.insert(files.end(), lists.begin(), lists.end());
  return files;
}

/// The table's metadata files that have dropped out of its log. One that is newer than the oldest in
/// the log is left alone: it may be about to be committed.
std::vector<std::string> unlogged_metadata_files(const plan::TableView& table, const std::string& current) {
  std::set<std::string_view> logged{storage::file_name(current)};
  for (const MetadataLogEntry& entry : table.metadata->metadata_log)
    logged.insert(storage::file_name(entry.path));
  const auto listing = table.storage->list(commit::metadata_folder(*table.metadata), false);
  std::optional<std::int64_t> oldest_logged_ms;
  for (const storage::FileInfo& file : listing) {
    if (!logged.contains(storage::file_name(file.path))) continue;
    oldest_logged_ms = std::min(oldest_logged_ms.value_or(file.modified_ms), file.modified_ms);
  }
  std::vector<std::string> files;
  for (const storage::FileInfo& file : listing) {
    if (is_metadata_json(file.path) && file.modified_ms < oldest_logged_ms && is_own_metadata(table, file)) {
      files.push_back(file.path);
    }
  }
  return files;
}

/// One expiry, through all its tries. In a transaction it outlives the call that began it.
struct Expiry {
  ExpireOptions options;
  Resources resources;
  std::int64_t start_ms = now_ms();
  MetadataPtr before;
  Outlived outlived;
  std::vector<std::string> files;

  std::vector<Update> updates(const MetadataPtr& table) {
    check_gc_enabled(*table, "expire snapshots");
    before = table;
    outlived = find_outlived(*table, options, start_ms);
    std::vector<Update> removals;
    for (const std::string& name : outlived.refs) removals.emplace_back(update::RemoveRef{name});
    if (!outlived.snapshots.empty()) removals.emplace_back(update::RemoveSnapshots{outlived.snapshots});
    return commit::with_positions(*table, std::move(removals));
  }

  void find_files(const plan::TableView& after) {
    files.clear();
    if (outlived.snapshots.empty()) return;
    const std::unordered_set<std::int64_t> ids(outlived.snapshots.begin(), outlived.snapshots.end());
    Snapshots expired = before->snapshots;
    std::erase_if(expired, [&](const auto& snapshot) { return !ids.contains(snapshot->id); });
    files = unused_files(after, expired, resources);
    const PathSet statistics = statistics_files(*after.metadata);
    for (const std::string& path : statistics_files(*before)) {
      if (!statistics.contains(path)) files.push_back(path);
    }
  }

  /// `newer` is a handle on the same table, for when another expiry deletes what this one is reading.
  void delete_files(plan::TableView after, commit::OpenTable* newer) {
    for (int search = 1;; ++search) {
      try {
        find_files(after);
        after.storage->remove(files);
        return;
      } catch (const Error& error) {
        if (newer != nullptr) newer->refresh();
        if (newer == nullptr || search == max_searches || newer->view().metadata == after.metadata) {
          fail("the snapshots have expired, but not all their files were deleted: ", error.what(),
               "; orphan removal will find those that are left");
        }
        after = newer->view();
      }
    }
  }
};

}  // namespace

ExpireResult expire(commit::OpenTable& table, const ExpireOptions& options, const Resources& resources) {
  const auto expiry = std::make_shared<Expiry>(options, resources);
  plan::TableView after;
  if (options.dry_run) {
    table.refresh();
    after = table.view();
    const std::vector<Update> updates = expiry->updates(after.metadata);
    after.metadata = std::make_shared<const TableMetadata>(apply(*after.metadata, updates, now_ms()));
    expiry->find_files(after);
  } else {
    commit::Step step{
        .updates = [expiry](commit::Attempt& attempt) { return expiry->updates(attempt.table.metadata); }};
    const bool deferred = table.in_transaction();
    if (deferred)
      step.after_commit = [expiry](const plan::TableView& landed) { expiry->delete_files(landed, nullptr); };
    table.commit(std::move(step));
    after = table.view();
    if (!deferred) expiry->delete_files(after, &table);
  }

  ExpireResult result{expiry->outlived.snapshots, expiry->outlived.refs, expiry->files};
  if (options.prune_metadata) {
    const std::vector<std::string> old = unlogged_metadata_files(table.view(), table.metadata_location());
    if (!options.dry_run) after.storage->remove(old);
    result.files.insert(result.files.end(), old.begin(), old.end());
  }
  const std::vector<const Snapshot*> history = ancestors(*after.metadata, after.metadata->head());
  if (!history.empty()) result.oldest_snapshot_ms = history.back()->timestamp_ms;
  return result;
}

}  // namespace calve::table
