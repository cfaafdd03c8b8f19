// A pipeline's or a lookup's `source` of the type `mysql`.
#pragma once

#include "ingest/pipeline/setting.h"
#include "input/change_feed.h"

namespace calve::ingest {

/// `folder` is that of the pipeline file.
[[nodiscard]] input::FeedConfig parse_mysql_source(const Setting& source, const std::string& folder);

}  // namespace calve::ingest
