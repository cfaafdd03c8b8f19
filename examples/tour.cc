// The C++ of the manual. Run it in a copy of this folder: it reads the CSV files, and writes to ./lake.

#include <iostream>
#include <string>
#include <vector>

#include "calve/catalog.h"
#include "calve/tasks.h"

namespace {

calve::Table load_and_change() {
  calve::Catalog catalog({.warehouse = "lake"});
  catalog.write("shop.orders", calve::Files{.paths = {"orders.csv"}}, {}, {.partition_by = "region"});
  calve::Table table = catalog.load_table("shop.orders");
  table.update({"status = 'cancelled'"}, "order_id = 7");
  calve::print_rows(table.scan({.where = "cents > 10000", .limit = 10}), "table", std::cout);
  return table;
}

void write_in_tasks(calve::Table& table) {
  const calve::Files part{.paths = {"updates.csv"}};
  const std::string plan = table.plan_write({.mode = calve::WriteMode::upsert, .key = {"order_id"}});
  const std::string message = calve::Worker().write(plan, part);  // In each task's process.
  table.commit_tasks(plan, {message});
}

void compact_in_tasks(calve::Table& table) {
  const std::vector<std::string> tasks = table.plan_compaction({.rewrite_all = true});
  std::vector<std::string> messages;
  messages.reserve(tasks.size());
  for (const std::string& task : tasks) messages.push_back(calve::Worker().compact(task));
  table.commit_compaction(messages);
}

}  // namespace

int main() {
  try {
    calve::Table table = load_and_change();
    write_in_tasks(table);
    compact_in_tasks(table);
    std::cout << table.count() << " rows\n";
  } catch (const calve::Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.code());
  }
}
