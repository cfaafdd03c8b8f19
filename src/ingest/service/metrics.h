// A pipeline's status, as Prometheus and a health check take it.
#pragma once

#include <string>
#include <string_view>

#include "ingest/service/page_server.h"
#include "ingest/service/status.h"

namespace calve::ingest {

/// `/metrics` or `/health`.
[[nodiscard]] Page status_page(std::string_view path, const std::string& pipeline, const Status& status);

}  // namespace calve::ingest
