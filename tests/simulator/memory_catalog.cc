// The world's catalog of one table, as one process sees it.

#include "base/error.h"
#include "base/system.h"
#include "catalog/metadata_files.h"
#include "simulator/world.h"

namespace calve::sim {
namespace {

using catalog::CommitResult;
using catalog::LoadedTable;
using catalog::Namespace;
using catalog::Outcome;
using catalog::TableName;

std::string location_of(std::int64_t version) {
  return version == 0 ? "" : cat(warehouse, "/db/t/metadata/", version, ".metadata.json");
}

/// The server's side.
Outcome serve(World& world, Process& process, const std::string& base, const MetadataEdit& edit) {
  const MetadataPtr current =
      world.version == 0 ? std::make_shared<TableMetadata>() : world.oracle.metadata();
  if (world.kind == CatalogKind::pointer && base != location_of(world.version)) return Outcome::lost_race;
  if (unmet_requirement(*current, edit.requirements)) return Outcome::lost_race;
  world.land(std::make_shared<TableMetadata>(apply(*current, edit.updates, now_ms())), process);
  return Outcome::committed;
}

class MemoryCatalog final : public catalog::Catalog {
 public:
  MemoryCatalog(World& world, ProcessPtr process)
      : world_(world), process_(std::move(process)), storage_(world.storage_for(process_)) {}

  std::optional<LoadedTable> load(const TableName&, const LoadedTable*) override {
    world_.step(*process_, "load", "");
    return current();
  }

  bool exists(const TableName& name) override { return load(name, nullptr).has_value(); }

  LoadedTable stage_create(const TableName&, NewTable table) override {
    table.location = cat(warehouse, "/db/t");
    return catalog::staged_table(storage_, table);
  }

  CommitResult commit(const TableName&, const LoadedTable& base, const MetadataEdit& edit) override {
    // Most races are decided here.
    if (world_.faults.stall_odds > 0 && world_.random.one_in(3)) sleep_ms(world_.random.below(60));
    world_.step(*process_, "commit", "");
    if (!world_.random.one_in(world_.faults.reply_odds)) {
      const Outcome outcome = serve(world_, *process_, base.metadata_location, edit);
      return {outcome, outcome == Outcome::committed ? current() : LoadedTable{},
              "another writer came first"};
    }
    process_->deed.met_fault = true;
    // Nobody hears of a refusal.
    const auto send = [&world = world_, process = process_, location = base.metadata_location, edit] {
      try {
        serve(world, *process, location, edit);
      } catch (const Error& error) {
        world.note(*process, "is refused:", error.what());
      }
    };
    const std::int64_t fault = world_.random.below(world_.faults.resends ? 4 : 3);
    if (fault == 0) {
      world_.delay(process_, send);
    } else {
      world_.count(fault == 1   ? "faults: lost requests"
                   : fault == 2 ? "faults: lost replies"
                                : "faults: resent");
      if (fault > 1) send();
    }
    return {.outcome = fault == 3 ? Outcome::lost_race : Outcome::unknown, .reason = "injected"};
  }

  std::vector<TableName> list_tables(const Namespace&) override { return {table_name}; }
  std::vector<Namespace> list_namespaces() override { return {table_name.name_space}; }
  std::optional<Properties> namespace_properties(const Namespace&) override { return Properties{}; }
  void rename(const TableName&, const TableName&) override { refuse(); }
  void register_table(const TableName&, std::string_view) override { refuse(); }
  void drop(const TableName&) override { refuse(); }
  void create_namespace(const Namespace&, const Properties&) override { refuse(); }
  void drop_namespace(const Namespace&) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { bad_input("the simulated catalog has one table, which stays"); }

  [[nodiscard]] LoadedTable current() const {
    return {world_.oracle.metadata(), location_of(world_.version), storage_};
  }

  World& world_;
  ProcessPtr process_;
  storage::StoragePtr storage_;
};

}  // namespace

catalog::CatalogPtr open_memory_catalog(World& world, ProcessPtr process) {
  return std::make_shared<MemoryCatalog>(world, std::move(process));
}

}  // namespace calve::sim
