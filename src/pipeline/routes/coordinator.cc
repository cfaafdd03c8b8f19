#include "pipeline/routes/coordinator.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/system.h"
#include "pipeline/database/reload_request.h"
#include "pipeline/open_table.h"
#include "pipeline/routes/route_settings.h"
#include "pipeline/routes/routed_committer.h"

namespace calve::pipeline {
namespace {

/// How long the head waits for tables that are about to catch up with it.
constexpr std::int64_t max_pause_ms = 5'000;
/// How long it waits for each reader in turn, while there are two.
constexpr std::int64_t turn_ms = 10;
constexpr std::int64_t unseen_names_warning_ms = 60'000;

bool is_waiting(const RoutedTable* table) { return table->is_loaded && table->reader == no_reader; }

class Coordinator {
 public:
  explicit Coordinator(const Runtime& runtime) : runtime_(runtime) {}

  void run() {
    warn_of_repeated_globs(runtime_.config.routes, runtime_.resources.warn);
    create_fixed_tables();
    committer_.start();
    take_reload_requests();
    pass_released();
    try {
      for (start_readers(); head_ || follower_; start_readers()) {
        const std::int64_t wait_ms = head_ && follower_ ? turn_ms : idle_tick_ms;
        if (head_ && head_->checkpoints().wait(wait_ms)) step_head();
        if (follower_ && follower_->checkpoints().wait(wait_ms)) step_follower();
        if (steady_ms() - ticked_ms_ >= idle_tick_ms) tick();
      }
    } catch (const source::StopRequested&) {
      return committer_.finish();
    }
    committer_.finish();
    if (!runtime_.options.once || runtime_.resources.should_stop()) return;
    tables_.warn_of_unseen_names();
    stops_.refuse_if_any();
  }

 private:
  /// A table whose name and schema the file gives need not wait for its first record.
  void create_fixed_tables() {
    const source::Connector& source = *runtime_.config.source;
    if (source.check) source.check(runtime_.source, !runtime_.options.once);
    for (const auto& [name, route] : fixed_tables(runtime_.config.routes)) {
      TableConfig config = route_config(runtime_.config, route, name);
      if (config.create->schema.empty() || config.takes_key_from_source() ||
          runtime_.catalog->exists(config.name))
        continue;
      commit::OpenTable table = open_or_stage_table(runtime_, config, {}).value();
      std::ignore = create_if_staged(runtime_, config, table,
                                     bind_upsert_options(config, table.view().metadata->schema()));
    }
    load_tables();
    const auto exists = [](const RoutedTable* table) { return table->exists.load(); };
    if (source.starts_from_now && runtime_.options.once && std::ranges::none_of(tables_.all(), exists)) {
      runtime_.config.settings["source"]["start"].refuse(
          "no table exists yet to keep this starting point, so the next run would skip more; run without "
          "--once, give a point in time, or give a route a 'table' and a 'create.schema'");
    }
  }

  void load_tables() {
    for (RoutedTable* table : tables_.all()) {
      while (!table->is_loaded && stops_.is_due(*table)) {
        if (committer_.attempt(*table, [&] { tables_.load(*table); }) && table->position.rolled_back)
          committer_.commit_rollback(*table);
      }
    }
  }

  void start_readers() {
    if (runtime_.resources.should_stop()) return;
    load_tables();
    while (!follower_ && start_follower()) load_tables();
    const bool is_paused = follower_ && (runtime_.options.once || steady_ms() < pause_until_ms_);
    if (head_ || has_head_ended_ || is_paused) return;
    tables_.assign(++last_reader_, [&](const RoutedTable& table) { return is_at_head(table); });
    head_.emplace(runtime_, tables_, dead_letters_, RoutedReader::Options{last_reader_, head_state_});
    acknowledged_ = nullptr;
  }

  [[nodiscard]] bool is_at_head(const RoutedTable& table) const {
    return table.progress.behind.empty() && table.progress.at == head_state_;
  }

  [[nodiscard]] bool covers(const SourceState& state, const SourceState& other) const {
    return !other || state == other || (state && runtime_.config.source->positions->covers(*state, *other));
  }

  /// Makes the furthest state the head's, and gives it to the tables whose states mean the same. The head
  /// must not be reading.
  void line_up() {
    std::vector<SourceState> states{head_state_};
    for (const RoutedTable* table : tables_.all()) {
      if (!std::ranges::contains(states, table->progress.at)) states.push_back(table->progress.at);
    }
    // Of two that mean the same the later wins, since a table that has caught up may have learnt more.
    for (const SourceState& state : states) {
      if (covers(state, head_state_)) head_state_ = state;
    }
    for (const SourceState& state : states) {
      if (state != head_state_ && covers(state, head_state_) && covers(head_state_, state))
        tables_.replace_state(state, head_state_);
    }
  }

  /// The tables that were furthest may have been dropped, or their roster replaced by a slower instance. The
  /// head must not start before what the source has put away for them.
  void pass_released() {
    const auto& pass = runtime_.config.source->positions->pass_released;
    if (!pass || !tables_.has_run_before()) return;
    line_up();
    if (std::optional<std::string> state = pass(*runtime_.source.storage, head_state_.get()))
      head_state_ = std::make_shared<const std::string>(*std::move(state));
  }

  /// Returns false if no table is behind. Otherwise it has started the follower, or has stopped its tables.
  bool start_follower() {
    const auto can_join = [&](const RoutedTable* table) {
      return is_waiting(table) && table->progress.behind.empty() && covers(table->progress.at, head_state_);
    };
    if (head_ && std::ranges::any_of(tables_.all(), can_join)) pause_head();
    if (!head_) line_up();
    const std::vector<RoutedTable*> all = tables_.all();
    const auto first = std::ranges::find_if(
        all, [&](const RoutedTable* table) { return is_waiting(table) && !is_at_head(*table); });
    if (first == all.end()) return false;

    const auto goal_of = [&](const RoutedTable& table) {
      return table.progress.behind.empty() ? head_state_ : table.progress.at;
    };
    const bool is_backfill = !(*first)->progress.behind.empty();
    const RoutedReader::Options options{.id = ++last_reader_,
                                        .from = (*first)->progress.next_state(),
                                        .until = goal_of(**first),
                                        .knows_all_streams = is_at_head(*all.front())};
    tables_.assign(options.id, [&](const RoutedTable& table) {
      return table.progress.behind.empty() != is_backfill &&
             is_same_state(table.progress.next_state(), options.from) && goal_of(table) == options.until;
    });
    is_backfill_ = is_backfill;
    try {
      follower_.emplace(runtime_, tables_, dead_letters_, options);
    } catch (const Error&) {
      stop_tables_of(options.id, std::current_exception());
    }
    return true;
  }

  [[nodiscard]] std::vector<RoutedTable*> tables_of(int reader) {
    std::vector<RoutedTable*> tables = tables_.all();
    std::erase_if(tables, [&](const RoutedTable* table) { return table->reader != reader; });
    return tables;
  }

  void stop_tables_of(int reader, const std::exception_ptr& error) {
    for (RoutedTable* table : tables_of(reader)) committer_.stop(*table, error);
    tables_.release(reader);  // The head may just have found a new table for it.
  }

  /// Returns false once the head's checkpoints have ended.
  bool commit_next_of_head() {
    std::optional<Checkpoint> checkpoint = head_->checkpoints().next();
    if (!checkpoint) return false;
    // A table that has stopped before the first checkpoint must not choose a later start of its own.
    if (!head_state_ && runtime_.config.source->starts_from_now && checkpoint->bytes_read == 0)
      tables_.replace_state(nullptr, std::make_shared<const std::string>(checkpoint->position.state));
    head_state_ = committer_.commit(*head_, std::move(*checkpoint));
    acknowledge();
    return true;
  }

  void step_head() {
    if (commit_next_of_head()) return;
    committer_.store_progress();
    acknowledge();
    if (!runtime_.resources.should_stop()) {
      for (RoutedTable* table : tables_of(head_->id())) stops_.clear(*table);
    }
    close(head_);
    has_head_ended_ = true;
  }

  /// A table can join the head only between two checkpoints, and the head is always reading the next one.
  void pause_head() {
    head_->stop();
    while (commit_next_of_head()) continue;
    close(head_);
    pause_until_ms_ = steady_ms() + max_pause_ms;
  }

  void close(std::optional<RoutedReader>& reader) {
    const int id = reader->id();
    reader.reset();
    tables_.release(id);
  }

  void step_follower() {
    std::optional<Checkpoint> checkpoint;
    try {
      checkpoint = follower_->checkpoints().next();
      if (!checkpoint && !runtime_.resources.should_stop()) end_catching_up();
    } catch (const Error&) {
      const int id = follower_->id();
      follower_.reset();
      return stop_tables_of(id, std::current_exception());
    }
    if (checkpoint) committer_.commit(*follower_, std::move(*checkpoint));
    const bool has_tables = !tables_of(follower_->id()).empty();
    if (checkpoint && has_tables) return;
    close(follower_);
    if (has_tables && head_ && !is_backfill_ && !runtime_.resources.should_stop()) pause_head();
  }

  void end_catching_up() {
    const SourceState end = std::make_shared<const std::string>(follower_->source().position().state);
    if (!covers(end, follower_->until()))
      fail("it cannot catch up, since the source has changed what the other tables have read");
    tables_.advance({follower_->id(), is_backfill_ ? nullptr : end});
    committer_.note_progress();
    for (RoutedTable* table : tables_of(follower_->id())) stops_.clear(*table);
  }

  /// The source may then archive or forget what it has given, so no table may still need that.
  void acknowledge() {
    const auto is_done = [&](const RoutedTable* table) { return table->is_loaded && is_at_head(*table); };
    if (!head_ || !head_state_ || acknowledged_ == head_state_ || !committer_.is_stored()) return;
    if (!std::ranges::all_of(tables_.all(), is_done))
      return head_->source().acknowledge_in_part({*head_state_});
    acknowledged_ = head_state_;
    head_->source().acknowledge(
        {*head_state_, runtime_.config.source->positions->cursors(*head_state_, {{}}).front()});
  }

  /// A source learns of a table's reload when it is opened, so the head is opened again.
  void take_reload_requests() {
    if (!reloads_.is_due()) return;
    const std::vector<RoutedTable*> tables = tables_.all();
    for (const RoutedTable* table : tables) {
      if (table->exists && !reloads_.has(table->name))
        reloads_.add(table->name, route_config(runtime_.config, table->route, table->name));
    }
    for (const auto& [name, id] : reloads_.poll()) {
      RoutedTable& table = **std::ranges::find(tables, name, &RoutedTable::name);
      if (id <= table.reload_id) continue;
      if (head_ && table.reader == head_->id()) pause_head();
      table.reload_id = id;
      stops_.retry_now(table);
    }
  }

  void tick() {
    take_reload_requests();
    committer_.idle();
    acknowledge();
    ticked_ms_ = steady_ms();
    if (ticked_ms_ < warn_at_ms_) return;
    warn_at_ms_ = INT64_MAX;
    if (!runtime_.options.once) tables_.warn_of_unseen_names();
  }

  const Runtime& runtime_;
  DeadLetterQueues dead_letters_{runtime_};
  TableSet tables_{runtime_};
  TableStops stops_{runtime_};
  RoutedCommitter committer_{runtime_, tables_, stops_};
  ReloadWatch reloads_{runtime_};

  SourceState head_state_;  ///< Where its last checkpoint has ended.
  SourceState acknowledged_;
  bool has_head_ended_ = false;
  bool is_backfill_ = false;  ///< The follower reads just the streams that are behind their tables.
  int last_reader_ = no_reader;
  std::int64_t pause_until_ms_ = steady_ms() + max_pause_ms;
  std::int64_t ticked_ms_ = steady_ms();
  std::int64_t warn_at_ms_ = steady_ms() + unseen_names_warning_ms;
  std::optional<RoutedReader> head_;
  std::optional<RoutedReader> follower_;
};

}  // namespace

void run_routes(const Runtime& runtime) { Coordinator(runtime).run(); }

}  // namespace calve::pipeline
