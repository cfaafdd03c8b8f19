#include "input/mysql/statement.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <vector>

#include "base/text.h"

namespace calve::input::mysql {
namespace {

struct Token {
  std::string text;
  char quote = 0;
};

using Tokens = std::span<const Token>;
using Words = std::initializer_list<std::string_view>;

bool is_word_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '$' || letter >= 0x80;
}

void skip_past(std::string_view& text, std::string_view end) {
  const std::size_t at = text.find(end);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
}

Token take_quoted(std::string_view& text, bool has_backslash_escapes) {
  Token token{.quote = text[0]};
  std::size_t at = 1;
  for (; at < text.size(); ++at) {
    const bool is_last = at + 1 == text.size();
    if (text[at] == token.quote && (is_last || text[at + 1] != token.quote)) break;
    const bool escapes = text[at] == '\\' && has_backslash_escapes && token.quote != '`';
    if (!is_last && (escapes || text[at] == token.quote)) ++at;
    token.text += text[at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return token;
}

std::vector<Token> tokenize(const Statement& statement) {
  std::vector<Token> tokens;
  std::string_view text = statement.text;
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    if (first <= ' ') {
      text.remove_prefix(1);
    } else if (text.starts_with("/*!")) {  // The server runs what is in it.
      text.remove_prefix(std::min(text.find_first_not_of("0123456789", 3), text.size()));
    } else if (text.starts_with("*/")) {
      text.remove_prefix(2);
    } else if (text.starts_with("/*")) {
      text.remove_prefix(2);
      skip_past(text, "*/");
    } else if (first == '#' || (text.starts_with("--") && text.size() > 2 &&
                                std::isspace(static_cast<unsigned char>(text[2])) != 0)) {
      skip_past(text, "\n");
    } else if (first == '`' || first == '"' || first == '\'') {
      tokens.push_back(take_quoted(text, statement.has_backslash_escapes));
    } else {
      const std::size_t size =
          std::max<std::size_t>(std::ranges::find_if_not(text, is_word_letter) - text.begin(), 1);
      tokens.push_back({std::string(text.substr(0, size))});
      text.remove_prefix(size);
    }
  }
  return tokens;
}

bool is_at(Tokens tokens, std::size_t at, Words words) {
  return at < tokens.size() && tokens[at].quote == 0 &&
         std::ranges::any_of(
             words, [&](std::string_view word) { return equals_ignoring_case(word, tokens[at].text); });
}

/// The tokens' number if there is none.
std::size_t find(Tokens tokens, Words words) {
  std::size_t at = 0;
  while (at < tokens.size() && !is_at(tokens, at, words)) ++at;
  return at;
}

Tokens skip(Tokens tokens, Words words) {
  while (is_at(tokens, 0, words)) tokens = tokens.subspan(1);
  return tokens;
}

Tokens after(Tokens tokens, std::size_t count) { return tokens.subspan(std::min(count, tokens.size())); }

/// The parts between the commas outside brackets.
std::vector<Tokens> clauses_of(Tokens tokens) {
  std::vector<Tokens> clauses;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at <= tokens.size(); ++at) {
    depth += is_at(tokens, at, {"("}) ? 1 : is_at(tokens, at, {")"}) ? -1 : 0;
    if (at < tokens.size() && (depth != 0 || !is_at(tokens, at, {","}))) continue;
    clauses.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  return clauses;
}

/// Whether the rows that are there may get anything but null in the new column.
bool fills_rows(Tokens clause) {
  for (std::size_t at = 0; at < clause.size(); ++at) {
    if (is_at(clause, at, {"not", "as", "auto_increment", "serial", "key", "timestamp"})) return true;
    if (is_at(clause, at, {"default"}) && !is_at(clause, at + 1, {"null"})) return true;
  }
  return false;
}

class Judge {
 public:
  Judge(const TableName& table, const Statement& statement) : table_(table), database_(statement.database) {}

  [[nodiscard]] Effect effect_of(Tokens tokens) const {
    const Tokens rest = after(tokens, 1);
    const bool is_of_table = is_at(rest, 0, {"table", "tables"});
    if (is_at(tokens, 0, {"truncate"})) return {.truncates = starts_with_ours(skip(rest, {"table"}))};
    if (is_at(tokens, 0, {"alter"}) && is_of_table) return alteration(after(rest, 1));
    if (is_at(tokens, 0, {"rename", "drop"}) && is_of_table) return {.loses_track = has_ours(after(rest, 1))};
    if (is_at(tokens, 0, {"drop"}) && is_at(rest, 0, {"database", "schema"})) {
      const Tokens name = skip(after(rest, 1), {"if", "exists"});
      return {.loses_track = !name.empty() && table_.is_in(name[0].text)};
    }
    // A session may log its statements in place of their rows.
    if (is_at(tokens, 0, {"insert", "replace"})) {
      return {.loses_track = starts_with_ours(
                  skip(rest, {"low_priority", "high_priority", "delayed", "ignore", "into"}))};
    }
    if (is_at(tokens, 0, {"load"}))
      return {.loses_track = starts_with_ours(after(rest, find(rest, {"table"}) + 1))};
    if (is_at(tokens, 0, {"update", "delete"}))
      return {.loses_track = has_ours(rest.first(find(rest, {"set", "where"})))};
    return {.loses_track = is_at(tokens, 0, {"with"}) && has_ours(rest)};
  }

 private:
  [[nodiscard]] static std::size_t name_size(Tokens tokens) { return is_at(tokens, 1, {"."}) ? 3 : 1; }

  [[nodiscard]] bool starts_with_ours(Tokens tokens) const {
    const std::size_t size = name_size(tokens);
    if (tokens.size() < size || tokens[0].quote == '\'') return false;
    return table_.is(size == 1 ? database_ : tokens[0].text, tokens[size - 1].text);
  }

  [[nodiscard]] bool has_ours(Tokens tokens) const {
    for (; !tokens.empty(); tokens = after(tokens, name_size(tokens))) {
      if (starts_with_ours(tokens)) return true;
    }
    return false;
  }

  [[nodiscard]] Effect alteration(Tokens tokens) const {
    Effect effect{.alters = starts_with_ours(tokens)};
    for (const Tokens clause : clauses_of(after(tokens, name_size(tokens)))) {
      const bool renames_table =
          is_at(clause, 0, {"rename"}) && !is_at(clause, 1, {"column", "index", "key"});
      if (renames_table) {
        effect.loses_track |= effect.alters || starts_with_ours(skip(after(clause, 1), {"to", "as"}));
      } else if (effect.alters) {
        add_clause(clause, effect);
      } else if (is_at(clause, 0, {"exchange"})) {
        effect.loses_track |= starts_with_ours(after(clause, find(clause, {"table"}) + 1));
      }
    }
    return effect;
  }

  static void add_clause(Tokens clause, Effect& effect) {
    const bool is_of_column = !is_at(clause, 1,
                                     {"index", "key", "fulltext", "spatial", "constraint", "unique",
                                      "foreign", "check", "primary", "partition"});
    if (is_at(clause, 0, {"drop", "truncate", "exchange", "discard", "import"}) &&
        is_at(clause, 1, {"partition", "tablespace"})) {
      effect.loses_track = true;
    } else if (is_at(clause, 0, {"add"}) && is_of_column) {
      effect.adds_column = true;
      effect.rewrites |= fills_rows(clause);
    } else if (is_at(clause, 0, {"drop"}) && is_of_column) {
      effect.drops_column = true;
    } else if (is_at(clause, 0, {"modify", "change", "rename"}) && is_of_column) {
      effect.rewrites = true;
    }
    // It is one of the table's options, which need no commas between them.
    effect.rewrites |= is_at(clause, find(clause, {"convert"}) + 1, {"to"});
  }

  const TableName& table_;
  const std::string& database_;
};

}  // namespace

Effect effect_on(const TableName& table, const Statement& statement) {
  return Judge(table, statement).effect_of(tokenize(statement));
}

}  // namespace calve::input::mysql
