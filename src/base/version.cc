#include "calve/common.h"

namespace calve {

std::string_view version() noexcept { return CALVE_VERSION; }

}  // namespace calve
