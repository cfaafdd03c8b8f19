// From what the user typed to files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.h"

namespace calve::input {

struct FoundFiles {
  std::vector<storage::FileInfo> files;
  std::string root;  ///< The folder that was named, or the deepest that has no wildcard.
};

[[nodiscard]] FoundFiles find_files_and_root(storage::Storage& storage, std::string_view pattern);

}  // namespace calve::input
