#include "source/mysql/key_types.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace calve::source::mysql {
namespace {

bool is_one_of(std::string_view word, Words words) { return std::ranges::contains(words, word); }

/// 0 for any type but an integer's.
int integer_size(std::string_view name) {
  static const std::map<std::string_view, int> sizes{
      {"tinyint", 1}, {"smallint", 2}, {"mediumint", 3}, {"int", 4}, {"bigint", 8}};
  const auto found = sizes.find(name);
  return found == sizes.end() ? 0 : found->second;
}

/// In bytes; 0 for any type but TEXT and its sizes.
std::int64_t text_size(std::string_view name) {
  static const std::map<std::string_view, int> bits{
      {"tinytext", 8}, {"text", 16}, {"mediumtext", 24}, {"longtext", 32}};
  const auto found = bits.find(name);
  return found == bits.end() ? 0 : (std::int64_t{1} << found->second) - 1;
}

bool is_string(const ColumnType& type) {
  return is_one_of(type.name, {"char", "varchar"}) || text_size(type.name) > 0;
}
bool has_members(const ColumnType& type) { return is_one_of(type.name, {"enum", "set"}); }

std::int64_t number_at(const ColumnType& type, std::size_t index, std::int64_t otherwise) {
  return index < type.arguments.size() ? parse_int(type.arguments[index]).value_or(otherwise) : otherwise;
}

/// A synonym that is not listed counts as another type, which errs on the safe side.
void resolve_synonym(ColumnType& type) {
  struct Meaning {
    std::string_view name;
    std::string_view charset;
  };
  static const std::map<std::string_view, Meaning> synonyms{{"integer", {"int"}},
                                                            {"int1", {"tinyint"}},
                                                            {"int2", {"smallint"}},
                                                            {"int3", {"mediumint"}},
                                                            {"int4", {"int"}},
                                                            {"int8", {"bigint"}},
                                                            {"serial", {"bigint"}},
                                                            {"bool", {"tinyint"}},
                                                            {"boolean", {"tinyint"}},
                                                            {"dec", {"decimal"}},
                                                            {"numeric", {"decimal"}},
                                                            {"fixed", {"decimal"}},
                                                            {"character", {"char"}},
                                                            {"nchar", {"char", "utf8mb3"}},
                                                            {"nvarchar", {"varchar", "utf8mb3"}},
                                                            {"binary", {"char", "binary"}},
                                                            {"varbinary", {"varchar", "binary"}},
                                                            {"tinyblob", {"tinytext", "binary"}},
                                                            {"blob", {"text", "binary"}},
                                                            {"mediumblob", {"mediumtext", "binary"}},
                                                            {"longblob", {"longtext", "binary"}}};
  const auto found = synonyms.find(type.name);
  if (found == synonyms.end()) return;
  type.name = found->second.name;
  type.charset = found->second.charset;
}

bool keeps_characters(const std::string& from, const std::string& to, bool is_strict) {
  if (from == to) return true;
  if (from == "binary" || to == "binary") return false;
  return is_strict || is_one_of(to, {"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"});
}

/// Even under a strict `sql_mode`, spaces at the end are cut off to fit, and CHAR drops them all.
bool keeps_string(const ColumnType& from, const ColumnType& to) {
  if (text_size(from.name) > 0) return to.arguments.empty() && text_size(to.name) >= text_size(from.name);
  const std::int64_t length = number_at(from, 0, 1);
  if (text_size(to.name) > 0) return number_at(to, 0, text_size(to.name) / 4) >= length;
  if (to.name == "char" && (from.name != "char" || (to.charset == "binary" && number_at(to, 0, 1) != length)))
    return false;
  return number_at(to, 0, 1) >= length;
}

/// A SET's text lists its members in their declared order.
bool keeps_members(const ColumnType& from, const ColumnType& to) {
  auto next = to.arguments.begin();
  for (const std::string& member : from.arguments) {
    next = std::find(to.name == "set" ? next : to.arguments.begin(), to.arguments.end(), member);
    if (next == to.arguments.end()) return false;
  }
  return true;
}

bool keeps_values(const ColumnType& from, const ColumnType& to, bool is_strict) {
  // A new AUTO_INCREMENT renumbers a row whose value is 0.
  if (to.is_generated || (to.is_auto_increment && !from.is_auto_increment)) return false;
  if (from.is_nullable && !to.is_nullable && !is_strict) return false;
  const bool keeps_sign = from.is_unsigned || !to.is_unsigned;
  if (const int size = integer_size(from.name); size > 0 && integer_size(to.name) > 0) {
    const int needed = size + (from.is_unsigned && !to.is_unsigned ? 1 : 0);
    return is_strict || (keeps_sign && integer_size(to.name) >= needed);
  }
  if (is_string(from) && is_string(to))
    return keeps_characters(from.charset, to.charset, is_strict) && keeps_string(from, to);
  if (from.name != to.name) return false;
  if (has_members(from))
    return keeps_characters(from.charset, to.charset, is_strict) && keeps_members(from, to);
  if (from.name == "decimal") {
    return number_at(from, 1, 0) == number_at(to, 1, 0) &&
           (is_strict || (keeps_sign && number_at(to, 0, 10) >= number_at(from, 0, 10)));
  }
  if (from.name == "bit") return is_strict || number_at(to, 0, 1) >= number_at(from, 0, 1);
  return from.name == "year" || (keeps_sign && number_at(from, 0, 0) == number_at(to, 0, 0) &&
                                 number_at(from, 1, 0) == number_at(to, 1, 0));
}

/// Whether a key column that stays in the table keeps its values. Notes its new type.
bool follow_type(KeyTypes& types, const std::string& name, ColumnType to, bool is_strict) {
  if (to.charset.empty() && (is_string(to) || has_members(to))) to.charset = types.default_charset;
  const auto known = types.columns.find(name);
  // The key's signature tells whether it was an integer before.
  if (known == types.columns.end() || !known->second)
    return is_strict && integer_size(to.name) > 0 && !to.is_auto_increment && !to.is_generated;
  ColumnType& from = *known->second;
  to.is_primary = from.is_primary;
  to.is_nullable &= !from.is_primary;
  if (!keeps_values(from, to, is_strict)) return false;
  from = std::move(to);
  return true;
}

/// Whether a key column that the alteration does not name keeps its values. Notes its character set.
bool follow_others(KeyTypes& types, const std::string& name, const Alteration& alteration) {
  const auto known = types.columns.find(name);
  if (known == types.columns.end()) {
    return !alteration.converts || keeps_characters("", alteration.default_charset, alteration.is_strict);
  }
  if (!known->second) return true;
  ColumnType& type = *known->second;
  // Its expression may use any other column.
  const auto retypes = [](const Alteration::Change& change) { return change.type.has_value(); };
  if (type.is_generated && (alteration.converts || std::ranges::any_of(alteration.changes, retypes)))
    return false;
  if (!alteration.converts || type.charset.empty() || type.charset == "binary") return true;
  return keeps_characters(std::exchange(type.charset, alteration.default_charset), alteration.default_charset,
                          alteration.is_strict);
}

}  // namespace

std::string stated_charset(Tokens tokens) {
  const std::size_t at = find(tokens, {"charset", "character", "char", "collate"});
  std::string name = word_at(skip(after(tokens, at + 1), {"set", "="}), 0);
  name.resize(std::min(name.size(), name.find('_')));
  return name == "utf8" ? "utf8mb3" : name;
}

ColumnType parse_column_type(Tokens definition) {
  ColumnType type{.name = word_at(definition, 0)};
  resolve_synonym(type);
  Tokens rest = after(definition, 1);
  if (type.name == "char" && is_at(rest, 0, {"varying"})) type.name = "varchar";
  rest = skip(rest, {"varying", "precision"});
  if (is_at(rest, 0, {"("})) {
    for (const Tokens argument : clauses_of(bracketed(rest))) {
      if (!argument.empty()) type.arguments.push_back(argument.back().text);
    }
  }
  // The attributes, without their expressions, and without what follows the column in the statement.
  std::vector<Token> words;
  while (!rest.empty() && !is_at(rest, 0, {"after", "partition", "references"})) {
    const bool opens = is_at(rest, 0, {"("});
    if (!opens) words.push_back(rest[0]);
    rest = after(rest, opens ? bracketed(rest).size() + 2 : 1);
  }
  const auto has = [&](Words any) { return find(words, any) < words.size(); };
  if (std::string stated = stated_charset(words); !stated.empty()) type.charset = std::move(stated);
  if (has({"byte"})) type.charset = "binary";
  if (type.charset.empty() && has({"ascii", "unicode"})) type.charset = has({"ascii"}) ? "latin1" : "ucs2";
  const bool is_serial = is_at(definition, 0, {"serial"});
  type.is_unsigned = is_serial || has({"unsigned", "zerofill"});
  type.is_auto_increment = is_serial || has({"auto_increment", "serial"});
  type.is_primary = has({"primary"});
  type.is_nullable = !type.is_primary && !type.is_auto_increment && !has({"not"});
  type.is_generated = has({"as", "generated"});
  return type;
}

std::string to_definition(const ColumnType& type) {
  const auto quoted = [](std::string_view text) {
    std::string out = "'";
    for (const char letter : text) out.append(letter == '\'' || letter == '\\' ? 2 : 1, letter);
    return out + '\'';
  };
  std::vector<std::string> arguments;
  for (const std::string& argument : type.arguments)
    arguments.push_back(has_members(type) ? quoted(argument) : argument);
  return cat(type.name, arguments.empty() ? "" : cat('(', join(arguments, ","), ')'),
             type.charset.empty() ? "" : " charset " + type.charset, type.is_unsigned ? " unsigned" : "",
             type.is_primary    ? " primary"
             : type.is_nullable ? ""
                                : " not null",
             type.is_auto_increment ? " auto_increment" : "", type.is_generated ? " generated" : "");
}

KeyTypes key_types_of(const Table& table, const std::vector<std::string>& names) {
  KeyTypes types{.default_charset = stated_charset(tokenize("collate " + table.default_collation))};
  for (const std::string& name : names) types.columns[lower(name)];
  for (const KeyPart& part : table.key) types.columns[lower(table.columns[part.column].name)];
  for (const Column& column : table.columns) {
    const auto found = types.columns.find(lower(column.name));
    if (found != types.columns.end()) found->second = parse_column_type(tokenize(column.definition));
  }
  return types;
}

std::optional<std::string> find_changed_key(KeyTypes& types, const std::vector<std::string>& names,
                                            const Alteration& alteration) {
  std::set<std::string> key;
  for (const std::string& name : names) key.insert(lower(name));
  for (const auto& [name, type] : types.columns) key.insert(name);
  KeyTypes next = types;
  if (!alteration.default_charset.empty()) next.default_charset = alteration.default_charset;
  for (const auto& [from, to, type] : alteration.changes) {
    if (!key.contains(from)) continue;
    if (type && !follow_type(next, from, *type, alteration.is_strict)) return from;
    if (to != from) next.columns[from].reset();
  }
  // Another column may take the name of one that has gone.
  for (const auto& [from, to, type] : alteration.changes) {
    const auto known = next.columns.find(to);
    if (to != from && known != next.columns.end() && !known->second) return to;
  }
  for (const std::string& name : key) {
    if (!follow_others(next, name, alteration)) return name;
  }
  types = std::move(next);
  return {};
}

}  // namespace calve::source::mysql
