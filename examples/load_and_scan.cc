// Loads files into a table, creating it if need be, and prints its first rows.
//
//   example_load_and_scan WAREHOUSE TABLE FILE…

#include <iostream>

#include "calve/catalog.h"

int main(int count, char** arguments) {
  if (count < 4) {
    std::cerr << "usage: example_load_and_scan WAREHOUSE TABLE FILE...\n";
    return 2;
  }
  try {
    calve::Catalog catalog({.warehouse = arguments[1]});
    const calve::Files files{.paths = {arguments + 3, arguments + count}};
    const calve::WriteResult result = catalog.write(arguments[2], files);
    std::cout << "rows written: " << result.rows_written << '\n';

    const calve::Table table = catalog.load_table(arguments[2]);
    calve::print_rows(table.scan({.limit = 5}), "csv", std::cout);
  } catch (const calve::Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.code());
  }
}
