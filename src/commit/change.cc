#include "commit/change.h"

#include <algorithm>
#include <set>

#include "base/assert.h"
#include "commit/checks.h"
#include "commit/manifest_writer.h"
#include "commit/removal.h"
#include "commit/replay.h"
#include "commit/snapshot.h"
#include "commit/summary.h"
#include "model/properties.h"

namespace calve::commit {
namespace {

bool has_data(const std::vector<ContentFile>& files) {
  return std::ranges::contains(files, Content::data, &ContentFile::content);
}

/// Other writers choose by this label which snapshots their checks examine.
std::string operation_of(const Change& change) {
  const bool adds_data = has_data(change.added);
  const bool removes_data = has_data(change.removed);
  const bool adds_deletes = std::ranges::any_of(
      change.added, [](const ContentFile& file) { return file.content != Content::data; });
  switch (change.intent) {
    case Intent::append:
      return "append";
    case Intent::overwrite_filter:
      return adds_data ? "overwrite" : "delete";
    case Intent::replace_partitions:
      return "overwrite";
    case Intent::rewrite:
      return "replace";
    case Intent::overwrite_files:
      if (removes_data && !adds_data) return "delete";
      break;
    case Intent::delete_rows:
    case Intent::update_rows:
    case Intent::upsert:
      if (adds_deletes && !adds_data) return "delete";
      break;
  }
  const bool only_appends = !adds_deletes && !removes_data && (adds_data || change.removed.empty());
  return only_appends ? "append" : "overwrite";
}

bool is_staged(const TableMetadata& table, const Change& change) {
  return std::ranges::any_of(table.snapshots, [&](const auto& snapshot) {
    return find_property(snapshot->summary, "wap.id") == change.wap_id &&
           find_property(snapshot->summary, stream_id_key) == change.position->stream_id &&
           int_property(snapshot->summary, epoch_key, 0) == change.position->epoch;
  });
}

bool has_write_landed(const TableMetadata& table, const Change& change) {
  const auto write_id = find_property(change.snapshot_properties, write_id_key);
  return write_id && std::ranges::any_of(table.snapshots, [&](const auto& snapshot) {
           return find_property(snapshot->summary, write_id_key) == write_id;
         });
}

/// Whether the change, or its epoch, has been committed before, which makes commits idempotent. Throws if its
/// stream must stop instead.
bool is_replay(const plan::TableView& view, const Change& change) {
  const TableMetadata& table = *view.metadata;
  if (has_write_landed(table, change)) return true;
  if (!change.position) return false;
  const std::int64_t epoch = change.position->epoch;
  const StoredPosition stored = find_position(view, change.branch, change.position->stream_id);
  const std::int64_t latest = stored.latest ? stored.latest->epoch : -1;
  const auto stream = [&] {
    return cat("stream ", quote(change.position->stream_id), " on branch ", quote(change.branch));
  };

  if (change.exclusive) {
    if (latest != epoch - 1) {
      conflict(stream(), stored.latest ? cat(" is at epoch ", latest) : " has no position", ", so epoch ",
               epoch, " cannot follow: another instance has moved it");
    }
    if (stored.rollback() != change.known_rollback) {
      conflict("epoch ", latest, " of ", stream(),
               stored.rolled_back ? " has been rolled back" : " has been restored since its rollback");
    }
    return false;
  }
  if (stored.epoch_at_most >= epoch) {
    conflict(stream(),
             " was rolled back or replaced, and the snapshots that would show whether it has epoch ", epoch,
             " have expired; go on from epoch ", *stored.epoch_at_most + 1, ", or under a new stream id");
  }
  return stored.epoch_on_branch >= epoch || (!change.wap_id.empty() && is_staged(table, change));
}

/// A file that was read from a manifest is added as a new one. Only a rewrite may keep its data sequence
/// number.
ContentFile as_new(ContentFile file, const Change& change, const TableMetadata& table) {
  file.snapshot_id.reset();
  file.file_sequence_number.reset();
  file.first_row_id.reset();
  if (change.intent != Intent::rewrite || table.format_version == 1) file.data_sequence_number.reset();
  if (file.data_sequence_number > table.last_sequence_number) {
    bad_input("the data sequence number of ", printable(file.path), " is ahead of the table's");
  }
  return file;
}

/// Asserts what the callers, and the checks before this point, have promised of a change.
void assert_consistent(const Change& change, const Snapshot* parent) {
  std::unordered_set<std::string> removed;
  for (const ContentFile& file : change.removed) removed.insert(identity(file));
  for (const ContentFile& file : change.added) {
    CALVE_ASSERT(removed.empty() || !removed.contains(identity(file)), printable(file.path),
                 " is added and removed");
  }
  if (change.position && !change.known_rollback && parent != nullptr &&
      find_property(parent->summary, stream_id_key) == change.position->stream_id) {
    CALVE_ASSERT(change.position->epoch > int_property(parent->summary, epoch_key, 0));
  }
}

/// Whether a stream that restarts after these updates resumes from the change's position.
bool resumes_after(plan::TableView view, const std::vector<Update>& updates, const Change& change) {
  view.metadata = std::make_shared<const TableMetadata>(apply(*view.metadata, updates, 0));
  const StoredPosition stored = find_position(view, change.branch, change.position->stream_id);
  return !stored.rolled_back && stored.epoch_on_branch == change.position->epoch &&
         stored.latest->state == change.position->state;
}

struct SnapshotUpdates {
  std::vector<Update> updates;
  std::int64_t rows_removed = 0;
};

SnapshotUpdates build_snapshot(Attempt& attempt, const Change& change, std::int64_t id,
                               const ReadPoint& read) {
  const TableMetadata& table = *attempt.table.metadata;
  check_conflicts(attempt.table, change, read);
  const Snapshot* parent = write_base(table, change.branch);
  assert_consistent(change, parent);
  const Remaining remaining = remove_files(attempt, change, id, inherited_manifests(attempt.table, parent));

  ManifestWriter writer(attempt, id);
  for (const ContentFile& file : change.added) writer.add(EntryStatus::added, as_new(file, change, table));
  for (const auto& [status, file] : remaining.loose_entries) writer.add(status, file);
  std::vector<ManifestFile> manifests = writer.finish();
  manifests.insert(manifests.end(), remaining.manifests.begin(), remaining.manifests.end());
  manifests = merge_manifests(attempt, id, std::move(manifests));

  Snapshot fields{.id = id,
                  .operation = operation_of(change),
                  .summary = summarise_files(table, parent, change.added, remaining.removed)};
  if (change.intent == Intent::replace_partitions) fields.summary["replace-partitions"] = "true";
  if (!change.wap_id.empty()) fields.summary["wap.id"] = change.wap_id;
  if (change.position) {
    fields.summary.emplace(stream_id_key, change.position->stream_id);
    fields.summary.emplace(epoch_key, cat(change.position->epoch));
  }
  fields.summary.insert(change.snapshot_properties.begin(), change.snapshot_properties.end());
  const auto snapshot = finish_snapshot(attempt, std::move(fields), parent, std::move(manifests));

  SnapshotUpdates built;
  built.updates.emplace_back(update::AddSnapshot{snapshot});
  if (change.wap_id.empty()) {
    built.updates.push_back(move_branch(table, change.branch, id));
    // A new branch has the rows of `main`, and so its positions.
    if (parent != nullptr && table.head(change.branch) == nullptr) {
      built.updates = with_positions(attempt.table, std::move(built.updates));
    }
    if (change.position) {
      built.updates.push_back(store_position(change.branch, *change.position, *snapshot));
      CALVE_ASSERT_SLOW(resumes_after(attempt.table, built.updates, change));
    }
  }
  for (const ContentFile& file : remaining.removed) {
    if (file.content == Content::data) built.rows_removed += file.rows;
  }
  return built;
}

/// A path that is listed twice would have its rows read twice.
void drop_duplicates(std::vector<ContentFile>& files) {
  // Copies of the paths would take much memory in a commit of very many files.
  std::set<std::pair<std::string_view, std::int64_t>> seen;
  std::vector<bool> is_repeated;
  for (const ContentFile& file : files)
    is_repeated.push_back(
        !seen.emplace(file.path, is_vector(file) ? file.content_offset.value_or(0) : -1).second);
  std::erase_if(files, [&](const ContentFile& file) { return is_repeated[&file - files.data()]; });
}

/// What the attempts to commit one change share. In a transaction it outlives the call that made it.
struct PendingChange {
  Change change;
  ReplayState replay;
  std::int64_t snapshot_id = new_snapshot_id();
  Committed result;
  bool reported = false;  ///< The caller has `result`, and may have built later steps on it.

  std::vector<Update> run(Attempt& attempt) {
    validate_change(*attempt.table.metadata, change);
    const bool skip = is_replay(attempt.table, change);
    if (reported && skip == result.snapshot_id.has_value()) {
      if (!change.position) conflict("another writer has committed these tasks since this transaction began");
      conflict("another writer has changed whether the branch has epoch ", change.position->epoch,
               " of stream ", quote(change.position->stream_id), " since this transaction began");
    }
    result = {};
    if (skip) return {};
    replay.rebase(attempt.table, change);
    SnapshotUpdates built = build_snapshot(attempt, change, snapshot_id, replay.read_point());
    result = {snapshot_id, built.rows_removed};
    return std::move(built.updates);
  }
};

std::shared_ptr<PendingChange> start_pending_change(const OpenTable& table, Change change) {
  drop_duplicates(change.added);
  ReplayState replay(table, change);
  return std::make_shared<PendingChange>(std::move(change), std::move(replay));
}

Step step_of(const std::shared_ptr<PendingChange>& pending) {
  Step step{.updates = [pending](Attempt& attempt) { return pending->run(attempt); }};
  if (pending->change.keep_files) return step;
  for (const ContentFile& file : pending->change.added) {
    if (step.files.empty() || step.files.back() != file.path) step.files.push_back(file.path);
  }
  return step;
}

}  // namespace

Change start_change(Intent intent, const TableMetadata& table, const CommitOptions& options,
                    std::string_view level_property) {
  Change change{.intent = intent,
                .branch = options.branch,
                .read_snapshot = options.from_snapshot,
                .wap_id = options.wap_id,
                .snapshot_properties = options.snapshot_properties};
  for (const auto& [key, value] : options.snapshot_properties) {
    if (is_reserved_summary_key(key))
      bad_input("the snapshot property ", quote(key), " is reserved; choose another name");
  }
  if (options.stream_id.empty() == options.epoch.has_value())
    bad_input("a stream id and an epoch go together; give both");
  if (options.epoch) change.position = StreamPosition{options.stream_id, *options.epoch};
  check_destination(table, change);

  if (options.isolation) {
    change.isolation = *options.isolation;
  } else if (!level_property.empty() &&
             choice_property(table.properties, level_property, {"serializable", "snapshot"}) == "snapshot") {
    change.isolation = Isolation::snapshot;
  }

  const Snapshot* head = write_base(table, change.branch);
  if (!options.from_snapshot) {
    if (head != nullptr) change.read_snapshot = head->id;
  } else if (table.find_snapshot(*options.from_snapshot) == nullptr &&
             std::ranges::none_of(table.snapshots, [&](const auto& snapshot) {
               return snapshot->parent_id == options.from_snapshot;
             })) {
    bad_input("there is no snapshot ", *options.from_snapshot,
              " to check for conflicts from; it may have expired");
  }
  return change;
}

Committed commit_change(OpenTable& table, Change change) {
  const std::shared_ptr<PendingChange> pending = start_pending_change(table, std::move(change));
  table.commit(step_of(pending));
  pending->reported = true;
  return pending->result;
}

ChangeStep change_step(const OpenTable& table, Change change) {
  const std::shared_ptr<PendingChange> pending = start_pending_change(table, std::move(change));
  return {step_of(pending), {pending, &pending->result}};
}

std::vector<Update> change_updates(Attempt& attempt, const Change& change, std::int64_t snapshot_id) {
  validate_change(*attempt.table.metadata, change);
  if (is_replay(attempt.table, change)) return {};
  return build_snapshot(attempt, change, snapshot_id, {change.read_snapshot}).updates;
}

WriteResult summarise(const std::vector<ContentFile>& added, const Committed& committed) {
  if (!committed.snapshot_id) return {.skipped = true};
  WriteResult result{
      .rows_deleted = committed.rows_removed, .snapshots = 1, .snapshot_id = committed.snapshot_id};
  std::unordered_set<std::string_view> paths;
  for (const ContentFile& file : added) {
    if (!paths.insert(file.path).second) continue;  // Vectors share files.
    ++(file.content == Content::data ? result.data_files : result.delete_files);
    result.bytes_written += file.size_bytes;
    if (file.content == Content::data) result.rows_written += file.rows;
  }
  return result;
}

}  // namespace calve::commit
