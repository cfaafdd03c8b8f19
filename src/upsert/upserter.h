// Applies events to a table by key, a checkpoint at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/resources.h"
#include "calve/write.h"
#include "commit/change.h"
#include "commit/group.h"
#include "commit/open_table.h"
#include "upsert/events.h"
#include "upsert/options.h"
#include "upsert/reload.h"
#include "upsert/remote.h"
#include "upsert/shared_budget.h"

namespace calve::upsert {

struct Checkpoint {
  std::vector<Events> events;
  std::shared_ptr<RemoteEvents> remote;  ///< In place of `events`.
  /// Its position, `exclusive`, `known_rollback` and snapshot properties; the rest is filled in.
  commit::Change change;
  bool truncates = false;  ///< After the events, the table is emptied.
  /// The source's time of that truncation, which ends a history table's versions. Without it, the clock's.
  std::optional<std::int64_t> truncated_at_us;
  /// If set, the checkpoint ends this reload, which has noted its events. Of the rows that match
  /// `reload_scope`, only those that the reload has given stay. A bag gets them all in this one checkpoint.
  std::shared_ptr<const Reload> ended_reload;
  Expr reload_scope;
  /// Optional. Changes the table's schema, in a transaction that the events then join. That commit does
  /// not catch up with other writers: it throws `conflict`.
  std::function<void(commit::OpenTable&)> evolve;
};

/// For one calling thread, which is not one of the pool's. The table must outlive it.
class Upserter {
 public:
  /// Throws `bad_input` if the options do not suit the table. Upserters with the same `shared` stay inside
  /// its budget together, and each of them takes the whole of it as `resources`.
  Upserter(commit::OpenTable& table, UpsertOptions options, Resources resources,
           std::shared_ptr<SharedBudget> shared = nullptr);
  /// Abandons a staged checkpoint and a compaction that is under way, and removes their files.
  ~Upserter();
  Upserter(const Upserter&) = delete;
  Upserter& operator=(const Upserter&) = delete;

  /// How many bytes of events one checkpoint may hold while the caller decodes as many for the next,
  /// for both and the upserter to stay inside the budget.
  [[nodiscard]] std::int64_t checkpoint_budget_bytes() const;
  [[nodiscard]] std::int64_t index_bytes() const;

  /// Merges the events with the stored rows and writes the data and delete files. Nothing is visible until
  /// `commit`, which must be the next call that changes anything. With `evolve`, the table is in a
  /// transaction until then. The caller must have none open. After an exception nothing is staged.
  void stage(Checkpoint checkpoint);

  /// Commits the staged checkpoint as one snapshot, catching up with other writers as often as it takes. It
  /// throws `conflict` if another instance has moved the position. Afterwards nothing is staged, even if it
  /// throws. Files, bytes and snapshots count the maintenance that was committed with it; rows do not.
  WriteResult commit();

  /// `commit_together` does the work of `commit` with these three. The first returns this table's part in
  /// the group, which the second then takes back. Maintenance waits until every table has done so.
  [[nodiscard]] commit::GroupMember start_commit();
  WriteResult end_commit(const commit::GroupMember& member);
  WriteResult maintain_after_commit();
  [[nodiscard]] SharedBudget& shared() const;

  /// For when no events come. Commits a compaction that has ended and starts what is due, without
  /// waiting for it. If there is nothing to do, it is cheap and makes no request.
  WriteResult idle();

  /// Does all the maintenance that is due, and waits for it. A later checkpoint must read what that wrote.
  WriteResult finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace calve::upsert
