// Comparing and converting the positions of tables that one folder of files fills.
#pragma once

#include "source/files/options.h"
#include "source/routing.h"

namespace calve::source::files {

[[nodiscard]] PositionAlgebra file_positions(const FileOptions& options);

}  // namespace calve::source::files
