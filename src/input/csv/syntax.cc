#include "input/csv/syntax.h"

#include <algorithm>
#include <cstring>

#include "input/text/byte_search.h"

namespace calve::input {
namespace {

/// The quote that closes a cell whose content starts at `at`, or `end`.
const char* closing_quote(const char* at, const char* end, char line_end, bool& has_escapes) {
  while (true) {
    at = find_any(at, '"', line_end);
    if (at == end || (*at == '"' && at[1] != '"')) return at;
    has_escapes |= *at == '"';
    at += *at == '"' ? 2 : 1;
  }
}

bool is_padding(char letter, const CsvDialect& dialect) { return letter == ' ' && dialect.delimiter != ' '; }

/// Reads a cell from its opening quote, and returns the delimiter or line end after it.
const char* take_quoted(const char* at, const char* end, const CsvDialect& dialect, CsvRecord& record) {
  bool has_escapes = false;
  const char* close = closing_quote(at + 1, end, dialect.line_end, has_escapes);
  record.cells.push_back({{at + 1, close}, true, has_escapes});
  if (close == end) {
    record.problem = "a quote is never closed";
    return end;
  }
  at = close + 1;
  while (is_padding(*at, dialect) || (*at == '\r' && dialect.line_end == '\n')) ++at;
  if (*at == dialect.delimiter || *at == dialect.line_end) return at;
  record.problem = "text follows a closing quote; inside quotes, write a quote as \"\"";
  return find_any(at, dialect.delimiter, dialect.line_end);
}

}  // namespace

std::string_view Cell::text(std::string& scratch) const {
  if (!has_escapes) return raw;
  scratch.clear();
  for (std::size_t at = 0; at < raw.size(); at += raw[at] == '"' ? 2 : 1) scratch += raw[at];
  return scratch;
}

bool CsvRecord::is_empty() const {
  const bool is_empty_string = cells.size() == 1 && cells[0].is_quoted;
  return !is_empty_string &&
         std::ranges::all_of(cells, [](const Cell& cell) { return std::ranges::all_of(cell.raw, is_blank); });
}

void take_record(std::string_view& text, const CsvDialect& dialect, CsvRecord& record) {
  const char* end = text.data() + text.size();
  const char* at = text.data();
  record.cells.clear();
  record.problem = nullptr;
  for (;; ++at) {
    const char* content = at;
    while (is_padding(*content, dialect)) ++content;
    if (*content == '"') {
      at = take_quoted(content, end, dialect, record);
    } else {
      const char* start = dialect.skips_spaces ? content : at;
      at = find_any(content, dialect.delimiter, dialect.line_end);
      const bool ends_in_return = *at == '\n' && at > start && at[-1] == '\r';
      record.cells.push_back({{start, at - (ends_in_return ? 1 : 0)}});
    }
    if (*at == dialect.line_end) break;
  }
  record.text = {text.data(), at};
  if (record.text.ends_with('\r')) record.text.remove_suffix(1);
  text = {std::min(at + 1, end), end};
}

std::size_t whole_csv_records(std::string_view text, const CsvDialect& dialect) {
  const char* end = text.data() + text.size();
  const char* whole = text.data();
  // The spans outside quotes are searched for their last line end.
  for (const char* outside = text.data(); outside < end;) {
    const auto* quote = static_cast<const char*>(std::memchr(outside, '"', end - outside));
    if (quote == nullptr) quote = end;
    const std::size_t last = std::string_view(outside, quote).rfind(dialect.line_end);
    if (last != std::string_view::npos) whole = outside + last + 1;
    if (quote == end) break;
    const char* start = quote;
    while (start > whole && is_padding(start[-1], dialect)) --start;
    bool has_escapes = false;
    if (start == whole || start[-1] == dialect.delimiter) {
      quote = closing_quote(quote + 1, end, dialect.line_end, has_escapes);
    }
    outside = quote + 1;
  }
  return whole - text.data();
}

}  // namespace calve::input
