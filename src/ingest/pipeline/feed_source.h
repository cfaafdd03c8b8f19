// A database's table as a source of events.
#pragma once

#include "ingest/pipeline/config.h"
#include "input/change_feed.h"

namespace calve::ingest {

[[nodiscard]] StreamConfig stream_of(input::FeedConfig feed);

}  // namespace calve::ingest
