#include "source/mysql/foreign_key.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace calve::source::mysql {
namespace {

constexpr std::size_t parts_before_columns = 6;
constexpr std::size_t parts_per_column = 3;

std::optional<ForeignKey> decode_foreign_key(std::string_view text) {
  std::vector<std::string> parts = split(text, '/');
  if (parts.size() <= parts_before_columns || (parts.size() - parts_before_columns) % parts_per_column != 0)
    return std::nullopt;
  for (std::string& part : parts) part = url_decode(part);
  const std::string& flags = parts[5];
  if (flags.size() != 3 || flags.find_first_not_of("012") != std::string::npos) return std::nullopt;
  ForeignKey key{.name = parts[0],
                 .child = {parts[1], parts[2]},
                 .parent = {parts[3], parts[4]},
                 .on_delete = static_cast<ForeignKey::Action>(flags[0] - '0'),
                 .on_update = static_cast<ForeignKey::Action>(flags[1] - '0'),
                 .child_has_virtual_columns = flags[2] != '0'};
  for (std::size_t i = parts_before_columns; i < parts.size(); i += parts_per_column) {
    key.child_columns.push_back(parts[i]);
    key.collations.push_back(parts[i + 1]);
    key.parent_columns.push_back(parts[i + 2]);
  }
  return key;
}

}  // namespace

std::vector<ForeignKey> keys_above(const KeysByChild& keys, std::vector<std::string> tables) {
  std::vector<ForeignKey> above;
  for (std::size_t next = 0; next < tables.size(); ++next) {
    const auto own = keys.find(tables[next]);
    if (own == keys.end()) continue;
    for (const ForeignKey& key : own->second) {
      above.push_back(key);
      if (!std::ranges::contains(tables, key.parent.id())) tables.push_back(key.parent.id());
    }
  }
  return above;
}

std::string encode_foreign_keys(const std::vector<ForeignKey>& keys) {
  std::vector<std::string> texts;
  for (const ForeignKey& key : keys) {
    std::vector<std::string> parts{key.name,
                                   key.child.database,
                                   key.child.table,
                                   key.parent.database,
                                   key.parent.table,
                                   cat(static_cast<int>(key.on_delete), static_cast<int>(key.on_update),
                                       key.child_has_virtual_columns ? 1 : 0)};
    for (std::size_t i = 0; i < key.child_columns.size(); ++i)
      parts.insert(parts.end(), {key.child_columns[i], key.collations[i], key.parent_columns[i]});
    for (std::string& part : parts) part = url_encode(part);
    texts.push_back(join(parts, "/"));
  }
  return join(texts, ",");
}

std::optional<std::vector<ForeignKey>> decode_foreign_keys(std::string_view text) {
  std::vector<ForeignKey> keys;
  if (text.empty()) return keys;
  for (const std::string& part : split(text, ',')) {
    std::optional<ForeignKey> key = decode_foreign_key(part);
    if (!key) return std::nullopt;
    keys.push_back(*std::move(key));
  }
  return keys;
}

}  // namespace calve::source::mysql
