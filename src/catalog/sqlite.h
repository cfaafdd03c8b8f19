// One connection to an SQLite database.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct sqlite3;

namespace calve::catalog {

/// For one thread at a time. It waits for other processes' locks, for up to a minute.
class Sqlite {
 public:
  using Row = std::vector<std::string>;  ///< NULL is empty.

  /// Creates the file if it is missing.
  explicit Sqlite(std::string file);
  ~Sqlite();
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;

  /// `arguments` are bound to `?1`, `?2` …, and those beyond the statement's last are ignored.
  std::vector<Row> run(std::string_view sql, const std::vector<std::string>& arguments = {});
  /// By the last statement.
  [[nodiscard]] int changed_rows() const;

  /// Undoes the open transaction, and tells whether there was one. A COMMIT that failed and left it open
  /// has not landed.
  bool roll_back() noexcept;

 private:
  [[noreturn]] void throw_last_error() const;

  std::string file_;
  sqlite3* connection_ = nullptr;
};

}  // namespace calve::catalog
