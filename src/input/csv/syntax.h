// The records and cells of CSV text, as RFC 4180 has them, with any delimiter and line end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace calve::input {

struct CsvDialect {
  char delimiter = ',';
  char line_end = '\n';       ///< A carriage return before a line feed belongs to it.
  bool skips_spaces = false;  ///< Those after a delimiter.
};

struct Cell {
  std::string_view raw;  ///< Without the quotes around it.
  bool is_quoted = false;
  bool has_escapes = false;

  /// Valid until `scratch` changes.
  [[nodiscard]] std::string_view text(std::string& scratch) const;
};

struct CsvRecord {
  std::string_view text;  ///< Without its line end.
  std::vector<Cell> cells;
  const char* problem = nullptr;

  /// Nothing but blanks and delimiters.
  [[nodiscard]] bool is_empty() const;
};

/// Reads the record that `text` starts with, and removes it. `text` is followed by a line end and padding.
void take_record(std::string_view& text, const CsvDialect& dialect, CsvRecord& record);

/// The size of the whole records that `text` starts with. It looks only at quotes, so it is far quicker.
[[nodiscard]] std::size_t whole_csv_records(std::string_view text, const CsvDialect& dialect);

}  // namespace calve::input
