// A table's health, as charts and as JSON.
#pragma once

#include <string>

#include "calve/health.h"
#include "cli/json.h"

namespace calve::cli {

/// `table` is the name to put into the advice.
[[nodiscard]] std::string draw_health(const Health& health, const std::string& table);
[[nodiscard]] JsonObject health_json(const Health& health, const std::string& table);

}  // namespace calve::cli
