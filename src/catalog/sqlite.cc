#include "catalog/sqlite.h"

#include <sqlite3.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/system.h"

namespace calve::catalog {
namespace {

/// Short random waits, unlike SQLite's own growing ones, do not starve whoever has waited longest.
int wait_for_lock(void* /*context*/, int waits) {
  constexpr int max_waits = 20'000;
  sleep_ms(1 + static_cast<std::int64_t>(random_bits() % 5));
  return waits < max_waits ? 1 : 0;
}

}  // namespace

Sqlite::Sqlite(std::string file) : file_(std::move(file)) {
  try {
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    if (sqlite3_open_v2(file_.c_str(), &connection_, flags, nullptr) != SQLITE_OK) throw_last_error();
    sqlite3_busy_handler(connection_, wait_for_lock, nullptr);
    // A transaction commits when its journal is deleted, and only EXTRA makes that durable.
    run("PRAGMA synchronous = EXTRA");
  } catch (...) {
    sqlite3_close(connection_);
    throw;
  }
}

Sqlite::~Sqlite() { sqlite3_close(connection_); }

void Sqlite::throw_last_error() const {
  fail("cannot use the catalog ", quote(file_), ": ", printable(sqlite3_errmsg(connection_)));
}

std::vector<Sqlite::Row> Sqlite::run(std::string_view sql, const std::vector<std::string>& arguments) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_, sql.data(), static_cast<int>(sql.size()), &statement, nullptr) !=
      SQLITE_OK) {
    throw_last_error();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int i = 0; i < sqlite3_bind_parameter_count(statement); ++i) {
    const std::string& text = arguments.at(i);
    if (sqlite3_bind_text64(statement, i + 1, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8) !=
        SQLITE_OK) {
      throw_last_error();
    }
  }
  std::vector<Row> rows;
  int status = sqlite3_step(statement);
  for (; status == SQLITE_ROW; status = sqlite3_step(statement)) {
    Row& row = rows.emplace_back(sqlite3_column_count(statement));
    for (int column = 0; column < std::ssize(row); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      if (text != nullptr) row[column].assign(text, sqlite3_column_bytes(statement, column));
    }
  }
  if (status != SQLITE_DONE) throw_last_error();
  return rows;
}

int Sqlite::changed_rows() const { return sqlite3_changes(connection_); }

bool Sqlite::roll_back() noexcept {
  return sqlite3_get_autocommit(connection_) == 0 &&
         sqlite3_exec(connection_, "ROLLBACK", nullptr, nullptr, nullptr) == SQLITE_OK;
}

}  // namespace calve::catalog
