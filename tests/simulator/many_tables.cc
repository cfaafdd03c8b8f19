// One pipeline with routes, whose routes change and whose tables are dropped, rolled back and made to stop.
//
// The catalog is Hadoop's, which commits a checkpoint's tables one by one, so faults come between them.

#include <arrow/record_batch.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "catalog/backends.h"
#include "commit/open_table.h"
#include "model/history.h"
#include "pipeline/pipeline.h"
#include "simulator/history.h"
#include "table/refs.h"
#include "table/scan.h"

namespace calve::sim {
namespace {

constexpr std::string_view lake = "mem://disk/lake";
constexpr int stream_count = 4;
/// A stream's events have the ids from this times its number on, so a row tells where it came from.
constexpr std::int64_t ids_per_stream = 1'000;

using StreamsByTable = std::map<std::string, std::set<int>>;

class ManyTables {
 public:
  ManyTables(const HistoryOptions& options, Counts& counts)
      : options_(options),
        random_(options.seed),
        world_(random_.bits(), CatalogKind::hadoop, counts, options.verbose),
        is_debezium_(random_.one_in(2)),
        archives_(random_.one_in(2)) {}

  HistoryResult run() {
    Faults faults{.crash_odds = random_.pick<std::int64_t>({0, 150, 500}),
                  .failure_odds = random_.pick<std::int64_t>({0, 0, 100, 400}),
                  .downtime_odds = random_.pick<std::int64_t>({0, 0, 200}),
                  .reply_odds = random_.pick<std::int64_t>({0, 0, 10}),
                  .stall_odds = 30,
                  .clock_odds = random_.pick<std::int64_t>({0, 0, 300})};
    if (options_.crash_at_step) faults = {.stall_odds = 30, .crash_at_step = *options_.crash_at_step};
    choose_routes();
    for (std::int64_t rounds = 2 + random_.below(3); rounds > 0 && world_.violation.empty(); --rounds) {
      add_files();
      world_.faults = faults;
      {
        std::vector<std::jthread> instances;
        const bool has_rival = random_.one_in(5);
        had_rival_ |= has_rival;
        for (int left = has_rival ? 2 : 1; left > 0; --left)
          instances.emplace_back([this, has_rival] { ingest_under_faults(has_rival); });
        sleep_ms(random_.below(400));
        add_files();
      }
      world_.await_late_requests();
      world_.faults = {};
      as_process("check",
                 [&](const auto& catalog, const auto& /*storage*/) { check_tables(*catalog, false); });
      if (random_.one_in(2)) choose_routes();
      if (random_.one_in(3))
        as_process("user", [&](const auto& catalog, const auto& /*storage*/) { meddle(catalog); });
    }
    const std::int64_t steps = world_.steps;
    as_process("drain", [&](const auto& catalog, const auto& storage) { drain(catalog, storage); });
    return {world_.violation, steps, world_.digest};
  }

 private:
  using Body = std::function<void(const catalog::CatalogPtr&, const storage::StoragePtr&)>;

  /// The ways in which a table may be unable to go on by itself; docs/reference/routes.md says what to do.
  [[nodiscard]] bool needs_a_person(const Error& error) const {
    const std::string_view text = error.what();
    const bool has_two_orders = text.contains("cannot join them") || text.contains("one instance at a time");
    return text.contains("cannot replay") || (had_rival_ && has_two_orders);
  }

  void as_process(const std::string& name, const Body& body, bool may_fail = false, bool waits = false) {
    if (!world_.violation.empty()) return;
    const ProcessPtr process = world_.start_process(cat(name, " #", ++processes_));
    set_clock_lag(&process->clock_lag_ms);
    const storage::StoragePtr storage = world_.storage_for(process);
    try {
      body(catalog::open_hadoop_catalog(std::string(lake), storage), storage);
    } catch (const Error& error) {
      world_.note(*process, "ENDS WITH", error.what());
      const bool is_excused =
          may_fail || process->is_dead || (process->deed.met_fault && !waits) || needs_a_person(error);
      if (!is_excused) world_.violate(*process, cat("it fails without cause: ", error.what()));
    } catch (const std::exception& error) {
      world_.violate(*process, cat("it throws no calve::Error: ", error.what()));
    } catch (const Violation& broken) {
      world_.violate(*process, broken.what);
    }
    set_clock_lag(nullptr);
    world_.end_process(process);
  }

  [[nodiscard]] std::string stream_name(int stream) const { return cat(is_debezium_ ? "db.s" : "s", stream); }

  /// A file of Debezium's events mixes the streams. Any other has one, and is in that stream's folder.
  void add_files() {
    for (std::int64_t files = 1 + random_.below(3); files > 0; --files) {
      auto stream = static_cast<int>(random_.below(stream_count));
      std::string text;
      for (std::int64_t events = 1 + random_.below(3); events > 0; --events) {
        if (is_debezium_) stream = static_cast<int>(random_.below(stream_count));
        const std::string row = cat(R"({"id":)", (stream * ids_per_stream) + sent_.at(stream)++, R"(,"n":1)",
                                    random_.one_in(6) ? R"(,"extra":1})" : "}");
        text += is_debezium_
                    ? cat(R"({"op":"c","source":{"db":"db","table":"s)", stream, R"("},"after":)", row, "}\n")
                    : cat(row, '\n');
      }
      world_.note({{.name = "producer"}}, "writes", text);
      const std::string folder = is_debezium_ ? "" : cat('s', stream, '/');
      world_.put(cat("mem://disk/feed/in/", folder, 1000 + files_++, ".jsonl"), std::move(text));
    }
  }

  /// Two tables take some streams by name. The other streams may get a table each.
  void choose_routes() {
    routes_.clear();
    taken_.clear();
    std::set<int> named;
    for (const std::string table : {"x", "y"}) {
      std::vector<std::string> from;
      for (int stream = 0; stream < stream_count; ++stream) {
        if (!random_.one_in(3)) continue;
        from.push_back(stream_name(stream));
        taken_[table].insert(stream);
        named.insert(stream);
      }
      if (from.empty()) continue;
      // Only a list of several lets a Debezium table follow another into one Iceberg table.
      if (is_debezium_) from.emplace_back("db.unused");
      routes_ += cat("- {from: [", join(from, ", "), "], table: db.", table, "}\n");
    }
    if (!named.empty() && random_.one_in(3)) return;
    routes_ += "- {from: '*', table: 'db.{table}'}\n";
    for (int stream = 0; stream < stream_count; ++stream) {
      if (!named.contains(stream)) taken_[cat('s', stream)] = {stream};
    }
  }

  /// Unless it `evolves`, a table stops at its first row with the field `extra`.
  void ingest(const catalog::CatalogPtr& catalog, const storage::StoragePtr& storage, bool evolves,
              IngestOptions options) {
    const std::string path = cat("mem://disk/feed/", ++processes_, ".yaml");
    const std::string file =
        cat("name: p\nsource: {path: in", is_debezium_ ? ", format: debezium-json" : "",
            archives_ ? ", archive: done}" : "}", is_debezium_ ? "\nkey: [id]\nmerge: {n: sum}" : "",
            "\ncreate: {schema: 'id bigint, n bigint'}\non-rollback: replay\nmaintenance: off",
            "\ncheckpoint: {every: 50ms, rows: ", 1 + random_.below(6),
            "}\nschema-evolution: ", evolves ? "add" : "fail", "\ntables:\n", routes_);
    options.run.threads = 1 + static_cast<int>(random_.below(2));
    options.run.on_warning = [this](std::string_view text) {
      world_.note({{.name = "pipeline"}}, "warns:", text);
    };
    world_.note({{.name = "pipeline"}}, options.once ? "once:" : "watches:", routes_);
    pipeline::run_pipeline(catalog, storage, pipeline::parse_pipeline(file, path, {}), options);
  }

  void ingest_under_faults(bool has_rival) {
    IngestOptions options{.once = random_.one_in(2)};
    const std::int64_t end_ms = true_time_ms() + random_.below(8'000);
    if (!options.once) options.run.should_stop = [end_ms] { return true_time_ms() >= end_ms; };
    const bool evolves = !random_.one_in(3);
    as_process(
        "pipeline",
        [&](const auto& catalog, const auto& storage) { ingest(catalog, storage, evolves, options); },
        has_rival || !evolves, !options.once);
  }

  void meddle(const catalog::CatalogPtr& catalog) {
    const std::vector<catalog::TableName> names = tables(*catalog);
    if (names.empty()) return;
    const catalog::TableName name = random_.pick(names);
    commit::OpenTable table = commit::OpenTable::load(catalog, name);
    const MetadataPtr metadata = table.view().metadata;
    const std::vector<const Snapshot*> history = lineage(*metadata, metadata->head());
    if (history.size() > 1 && !random_.one_in(3)) {
      world_.count("many tables: rollbacks");
      world_.note({{.name = "user"}}, "rolls back", name.name);
      table::rollback(table, random_.pick(history)->id);
    } else if (!archives_) {
      // With an archive, the table may have been the only one to know of some files.
      world_.count("many tables: drops");
      world_.note({{.name = "user"}}, "drops", name.name);
      drop(name);
    }
  }

  void drop(const catalog::TableName& name) {
    const auto is_its = [&](const auto& file) {
      return file.first.starts_with(cat(lake, "/db/", name.name, '/'));
    };
    std::erase_if(world_.files, is_its);
    std::erase_if(world_.unsynced, is_its);
  }

  void drain(const catalog::CatalogPtr& catalog, const storage::StoragePtr& storage) {
    try {
      ingest(catalog, storage, true, {.once = true});
    } catch (const Error& error) {
      if (!needs_a_person(error)) throw;
      return check_tables(*catalog, false);
    }
    check_tables(*catalog, true);
    world_.count("many tables: drained");
  }

  static std::vector<catalog::TableName> tables(catalog::Catalog& catalog) {
    return catalog.namespace_properties({"db"}) ? catalog.list_tables({"db"})
                                                : std::vector<catalog::TableName>{};
  }

  /// A table has each event at most once, and of each stream an unbroken run from its first event on.
  void check_tables(catalog::Catalog& catalog, bool is_drained) {
    std::map<std::string, std::array<std::int64_t, stream_count>> held;
    for (const catalog::TableName& name : tables(catalog)) {
      const plan::TableView view = commit::OpenTable::read_only(catalog.load(name).value()).view();
      std::multiset<std::int64_t> ids;
      table::ScanRows scan = table::scan(view, {.select = {"id", "n"}, .run = {.threads = 1}});
      while (const Batch batch = scan.batches()) {
        for (std::int64_t row = 0; row < batch->num_rows(); ++row) {
          const auto value = [&](int column) {
            return std::get<std::int64_t>(columns::value_at(*batch->column(column), row));
          };
          for (std::int64_t times = value(1); times > 0; --times) ids.insert(value(0));
        }
      }
      for (const std::int64_t id : ids) {
        std::int64_t& next = held[name.name].at(id / ids_per_stream);
        if (id % ids_per_stream != next++)
          throw Violation{
              cat(name.name,
                  id % ids_per_stream < next ? " has twice the event " : " lacks the event before ", id)};
      }
    }
    for (const auto& [table, streams] : is_drained ? taken_ : StreamsByTable{}) {
      for (const int stream : streams) {
        if (held[table].at(stream) == sent_.at(stream)) continue;
        throw Violation{cat(table, " has ", held[table].at(stream), " of the ", sent_.at(stream),
                            " events of stream ", stream)};
      }
    }
  }

  const HistoryOptions& options_;
  Random random_;
  World world_;
  const bool is_debezium_;
  const bool archives_;
  std::array<std::int64_t, stream_count> sent_{};
  bool had_rival_ = false;
  int files_ = 0;
  int processes_ = 0;
  std::string routes_;
  StreamsByTable taken_;
};

}  // namespace

HistoryResult run_many_tables(const HistoryOptions& options, Counts& counts) {
  return ManyTables(options, counts).run();
}

}  // namespace calve::sim
