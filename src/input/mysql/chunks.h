// Reading a table in the order of its key, with one short query for each chunk.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "input/mysql/rows.h"
#include "input/mysql/server.h"

namespace calve::input::mysql {

/// A row's key, as the server sent it.
using KeyValues = std::vector<std::string>;

class ChunkReader {
 public:
  /// Adds the next few megabytes after `last_key`, or from the start if that is empty, and moves it on.
  /// Returns whether there may be more.
  [[nodiscard]] bool read(Server& server, std::int64_t max_rows, KeyValues& last_key, Rows& rows);

 private:
  std::int64_t limit_ = 64;  ///< Until the size of a row is known.
};

}  // namespace calve::input::mysql
