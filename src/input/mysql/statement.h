// What a statement in the binary log does to one table. Definitions are never taken from statements.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "input/mysql/table.h"

namespace calve::input::mysql {

struct Statement {
  std::string text;      ///< In UTF-8.
  std::string database;  ///< Of the session.
  bool has_backslash_escapes = true;
};

struct Effect {
  bool alters = false;  ///< The definition may have changed. The next three say more.
  bool adds_column = false;
  bool drops_column = false;
  bool rewrites = false;  ///< Rows may have other values now, under the same keys.
  bool truncates = false;
  bool loses_track = false;  ///< Rows may have come or gone without being logged.

  [[nodiscard]] bool any() const { return alters || truncates || loses_track; }
};

/// Where it cannot tell, it assumes that the rows have changed.
[[nodiscard]] Effect effect_on(const TableName& table, const Statement& statement);

}  // namespace calve::input::mysql
