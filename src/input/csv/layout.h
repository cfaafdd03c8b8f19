// What the start of a CSV file tells about the rest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "input/csv/syntax.h"
#include "input/text/blocks.h"
#include "input/text/spelling.h"

namespace calve::input {

struct CsvColumn {
  std::string name;
  bool is_named = true;  ///< Otherwise it is called `column_N`, and matters only if it has values.
  DayOrder day_order = DayOrder::unknown;
};

struct CsvLayout {
  CsvDialect dialect;
  std::vector<CsvColumn> columns;  ///< None, for an empty file.
  std::int64_t header_line = 1;
  char decimal_mark = 0;
  bool keeps_empty_rows = false;
  bool quotes_all = false;  ///< Even numbers have quotes, so quotes do not set text off from null.

  /// Why the record is not a row of these columns, or nothing.
  [[nodiscard]] std::string check(const CsvRecord& record) const;
};

/// Throws `bad_input` unless it is one character, `tab` or `\t`. Empty gives 0.
[[nodiscard]] char parse_delimiter(std::string_view text);

/// Leaves the reader after the header. `likely_delimiter` wins if others fit as well.
[[nodiscard]] CsvLayout read_csv_layout(BlockReader& reader, const std::string& name,
                                        const ReadOptions& options, char likely_delimiter,
                                        const std::function<void(std::string_view)>& warn);

}  // namespace calve::input
