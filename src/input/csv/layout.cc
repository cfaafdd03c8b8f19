#include "input/csv/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "input/size_limits.h"
#include "input/text/byte_search.h"
#include "input/text/row_builder.h"

namespace calve::input {
namespace {

constexpr std::size_t sample_records = 200;
constexpr std::size_t max_title_lines = 30;
/// Every block size gives at least this much to look at, so that `--memory` cannot change a decision.
constexpr std::size_t sample_bytes = 200 << 10;

/// The first records under one dialect.
struct Sample {
  CsvDialect dialect;
  std::vector<CsvRecord> records;
  std::size_t width = 0;     ///< The commonest number of cells.
  std::size_t agreeing = 0;  ///< The records that have it.
  std::size_t filled = 0;    ///< The records that are not empty.
};

Sample take_sample(const BlockReader& reader, CsvDialect dialect, std::size_t count) {
  Sample sample{dialect};
  std::map<std::size_t, std::size_t> widths;
  std::string_view text = reader.ahead();
  while (!text.empty() && sample.records.size() < count) {
    CsvRecord record;
    take_record(text, dialect, record);
    const bool is_beyond =
        reader.ahead().size() - text.size() > sample_bytes || (text.empty() && !reader.has_read_all());
    if (is_beyond && !sample.records.empty()) break;
    if (!record.is_empty()) ++sample.filled;
    if (!record.is_empty() && record.problem == nullptr) ++widths[record.cells.size()];
    sample.records.push_back(std::move(record));
  }
  for (const auto& [width, records] : widths) {
    if (records >= sample.agreeing) std::tie(sample.width, sample.agreeing) = std::pair(width, records);
  }
  return sample;
}

std::size_t filled_cells(const CsvRecord& record) {
  return std::ranges::count_if(record.cells, [](const Cell& cell) { return !strip(cell.raw).empty(); });
}

std::size_t first_filled(const Sample& sample) {
  return std::ranges::find_if_not(sample.records, &CsvRecord::is_empty) - sample.records.begin();
}

Sample choose_dialect(const BlockReader& reader, CsvDialect dialect, char likely_delimiter) {
  if (dialect.delimiter != 0) return take_sample(reader, dialect, sample_records);
  const auto rank = [&](const Sample& sample) {
    const std::size_t first = first_filled(sample);
    const bool splits_header = first < sample.records.size() && sample.records[first].cells.size() > 1;
    const bool splits_rows = sample.width > 1 && sample.agreeing * 2 > sample.filled;
    const bool all_agree = splits_rows && sample.agreeing == sample.filled;
    return std::tuple(
        all_agree, splits_header && splits_rows,
        splits_header && !splits_rows && first == 0 && sample.filled <= 2, splits_rows ? sample.agreeing : 0,
        splits_header,
        sample.dialect.delimiter == likely_delimiter && (likely_delimiter != ',' || !splits_rows),
        sample.width);
  };
  std::optional<Sample> best;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    dialect.delimiter = delimiter;
    Sample sample = take_sample(reader, dialect, sample_records);
    if (!best || rank(sample) > rank(*best)) best = std::move(sample);
  }
  return std::move(*best);
}

/// The index of the first record that is as wide as the table, and names most of its columns.
std::size_t likely_header(const Sample& sample) {
  const std::size_t first = first_filled(sample);
  std::size_t fullest = 0;
  for (const CsvRecord& record : sample.records) {
    if (record.cells.size() == sample.width) fullest = std::max(fullest, filled_cells(record));
  }
  for (std::size_t index = first; index < std::min(sample.records.size(), max_title_lines); ++index) {
    const CsvRecord& record = sample.records[index];
    const std::size_t filled = filled_cells(record);
    const bool lacks_index_name = filled + 1 == fullest && strip(record.cells[0].raw).empty();
    if (record.cells.size() >= sample.width && (filled * 2 > fullest || lacks_index_name)) return index;
  }
  return first;
}

/// Skips empty lines, and titles that are set off from the table.
void skip_titles(BlockReader& reader, const Sample& sample, bool looks_for_titles, const std::string& name,
                 const std::function<void(std::string_view)>& warn) {
  const std::size_t first = first_filled(sample);
  const std::size_t header = looks_for_titles ? likely_header(sample) : first;
  if (header == sample.records.size())
    return reader.skip(reader.has_read_all() && sample.records.size() < sample_records ? reader.ahead().size()
                                                                                       : 0);
  const std::string_view above(reader.ahead().data(), sample.records[header].text.data());
  const std::int64_t lines = reader.line() - 1 + count_byte(above, sample.dialect.line_end);
  if (header > first) {
    const auto titles = std::span(sample.records).subspan(first, header - first);
    const auto is_comment = [](const CsvRecord& record) { return record.text.starts_with('#'); };
    if (!titles.back().is_empty() && !std::ranges::all_of(titles, is_comment)) {
      bad_input(name, " line ", lines + 1, " has ", sample.width, " fields, but ", quote(titles[0].text),
                " above it names only ", filled_cells(titles[0]), "; if line ", lines + 1,
                " is the header, use --skip-lines ", lines,
                ", and otherwise correct the file, or give --skip-lines 0 and its --delimiter");
    }
    warn(cat(name, ": took line ", lines + 1, " as the header, and skipped ", quote(titles[0].text),
             " and the other lines above it; --skip-lines settles that"));
  }
  reader.skip(above.size());
}

std::vector<CsvColumn> name_columns(const CsvRecord& header, const std::string& file, std::int64_t line) {
  if (header.problem != nullptr) refuse_record(file, line, {"", header.problem});
  if (header.cells.size() > max_columns) bad_input(file, " has more than ", max_columns, " columns");
  if (header.text.contains('\0')) bad_input(file, " is not text in a format that Calve reads; see --format");
  if (!is_utf8(header.text)) refuse_record(file, line, not_utf8());
  std::vector<CsvColumn> columns;
  std::set<std::string> names;
  std::string scratch;
  for (const Cell& cell : header.cells) {
    const std::string_view name = strip(cell.text(scratch));
    columns.push_back({name.empty() ? cat("column_", columns.size() + 1) : std::string(name), !name.empty()});
    if (!names.insert(columns.back().name).second) {
      refuse_record(file, line, {columns.back().name, "the header has it twice; rename one"});
    }
  }
  return columns;
}

bool is_number(std::string_view text) {
  std::string scratch;
  return normalise_number(text, '.', scratch) != NumberForm::none;
}

bool looks_like_values(const std::vector<CsvColumn>& columns) {
  const auto is_fraction = [](const CsvColumn& column) {
    return column.name.contains('.') && is_number(column.name);
  };
  return is_number(columns[0].name) || parse_iso_date_time(columns[0].name) ||
         std::ranges::any_of(columns, is_fraction);
}

bool quotes_everything(const Sample& sample) {
  bool has_number = false;
  for (const CsvRecord& record : sample.records) {
    if (record.is_empty()) continue;
    if (!std::ranges::all_of(record.cells, &Cell::is_quoted)) return false;
    has_number = has_number || std::ranges::any_of(record.cells, is_number, &Cell::raw);
  }
  return has_number;
}

/// What the values of one column can and cannot be.
struct Evidence {
  bool point = true;
  bool comma = true;
  bool has_comma = false;
  bool has_point = false;
  bool day_first = true;
  bool month_first = true;

  void weigh(std::string_view text, std::string& scratch) {
    point = point && normalise_number(text, '.', scratch) != NumberForm::none;
    comma = comma && normalise_number(text, ',', scratch) != NumberForm::none;
    has_comma |= text.contains(',');
    has_point |= text.contains('.');
    day_first = day_first && parse_date_time(text, "", DayOrder::day_first);
    month_first = month_first && parse_date_time(text, "", DayOrder::month_first);
  }
};

/// Settles the decimal mark and the order of days and months, where the values allow only one. Returns
/// a column whose points could as well separate thousands, if nothing settles that.
std::optional<std::string> weigh_values(const Sample& sample, CsvLayout& layout) {
  std::vector<Evidence> columns(layout.columns.size());
  std::string scratch;
  for (const CsvRecord& record : sample.records) {
    for (std::size_t index = 0; index < std::min(columns.size(), record.cells.size()); ++index) {
      const std::string_view text = strip(record.cells[index].raw);
      if (!spells_null(text, {}) && !parse_non_finite(text)) columns[index].weigh(text, scratch);
    }
  }
  bool point = false;
  bool comma = false;
  std::optional<std::string> doubtful;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Evidence& column = columns[index];
    point |= column.point && !column.comma;
    comma |= column.comma && !column.point && column.has_comma;
    if (column.point && column.comma && column.has_point) doubtful = layout.columns[index].name;
    if (column.day_first != column.month_first) {
      layout.columns[index].day_order = column.day_first ? DayOrder::day_first : DayOrder::month_first;
    }
  }
  if (point != comma) layout.decimal_mark = point ? '.' : ',';
  return point == comma ? doubtful : std::nullopt;
}

}  // namespace

std::string CsvLayout::check(const CsvRecord& record) const {
  if (record.problem != nullptr) return record.problem;
  const std::size_t count = record.cells.size();
  bool fits = true;
  for (std::size_t index = count; index < columns.size(); ++index) fits &= !columns[index].is_named;
  for (std::size_t index = columns.size(); index < count; ++index)
    fits &= strip(record.cells[index].raw).empty();
  if (fits) return "";
  return cat(quote(record.text), " has ", count, count == 1 ? " field" : " fields", ", but the header has ",
             columns.size(),
             count > columns.size() ? "; put quotes around values that hold the delimiter"
                                    : "; correct or remove the line",
             ", or check --delimiter and --skip-lines");
}

char parse_delimiter(std::string_view text) {
  if (text.empty()) return 0;
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || std::string_view("\"\r\n").contains(text[0]) ||
      static_cast<signed char>(text[0]) < 0) {
    bad_input("--delimiter is one ASCII character other than a quote, or 'tab', not ", quote(text));
  }
  return text[0];
}

CsvLayout read_csv_layout(BlockReader& reader, const std::string& name, const ReadOptions& options,
                          char likely_delimiter, const std::function<void(std::string_view)>& warn) {
  CsvDialect dialect{.delimiter = parse_delimiter(options.delimiter)};
  const std::size_t first_end = reader.ahead().find_first_of("\r\n");
  if (first_end != std::string_view::npos && reader.ahead().data()[first_end] == '\r' &&
      reader.ahead().data()[first_end + 1] != '\n' &&
      count_byte(reader.ahead().substr(0, first_end), '"') % 2 == 0) {
    reader.set_line_end(dialect.line_end = '\r');
  }
  reader.skip_lines(options.skip_lines.value_or(0));
  // Excel's way to name the delimiter.
  if (const std::string_view start = reader.ahead();
      start.starts_with("sep=") && start.find_first_of("\r\n") == 5) {
    if (dialect.delimiter == 0) dialect.delimiter = parse_delimiter(start.substr(4, 1));
    reader.skip_lines(1);
  }
  const Sample sample = choose_dialect(reader, dialect, likely_delimiter);
  CsvLayout layout{.dialect = sample.dialect};
  skip_titles(reader, sample, !options.skip_lines, name, warn);

  layout.header_line = reader.line();
  FindRecords first_record = [&](std::string_view text, bool) {
    std::string_view rest = text;
    CsvRecord record;
    take_record(rest, layout.dialect, record);
    return rest.empty() ? 0 : text.size() - rest.size();
  };
  std::string_view text = reader.whole_record(first_record);
  if (text.empty()) return layout;
  CsvRecord header;
  const std::size_t size = text.size();
  take_record(text, layout.dialect, header);
  layout.columns = name_columns(header, name, layout.header_line);
  layout.dialect.skips_spaces =
      header.cells.size() > 1 &&
      std::all_of(header.cells.begin() + 1, header.cells.end(), [](const Cell& cell) {
        return cell.is_quoted ? cell.raw.data()[-2] == ' ' : cell.raw.starts_with(' ');
      });
  const bool is_header_quoted =
      header.cells.size() > 1 && std::ranges::all_of(header.cells, &Cell::is_quoted);
  if (looks_like_values(layout.columns)) {
    warn(cat(name, ": took ", quote(header.text),
             " as the header, though it looks like a row; if it is one, add a header"));
  }
  reader.skip(size - text.size());

  const Sample rows = take_sample(reader, layout.dialect, sample_bytes);
  layout.quotes_all = is_header_quoted && quotes_everything(rows);
  const std::optional<std::string> doubtful = weigh_values(rows, layout);
  // Semicolons are what spreadsheets write where the comma is the decimal mark.
  if (doubtful && options.decimal_mark.empty() && layout.dialect.delimiter == ';') {
    bad_input(name, ", column ", quote(*doubtful),
              ": values like 1.234 may have a decimal point or a thousands point; use --decimal-mark . or ,");
  }
  if (!options.decimal_mark.empty()) layout.decimal_mark = options.decimal_mark[0];
  if (options.decimal_mark.empty() && layout.decimal_mark == ',' && layout.dialect.delimiter == ',') {
    warn(
        cat(name, ": took the comma in values like \"12,5\" as a decimal mark; --decimal-mark settles that"));
  }
  layout.keeps_empty_rows = options.null_values && std::ranges::contains(*options.null_values, "");
  return layout;
}

}  // namespace calve::input
