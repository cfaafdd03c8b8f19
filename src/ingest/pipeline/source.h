// Where a pipeline's events come from.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "data/batch.h"

namespace calve::ingest {

/// What a source has given so far, in its own versioned form.
struct SourcePosition {
  std::string state;   ///< All that a restart needs. The table keeps only the newest.
  std::string cursor;  ///< A few bytes for each snapshot, from which a later state can be wound back.
};

struct Pulled {
  /// The columns of `schema`, then `input::EventKind`. Null if there are none now.
  data::Batch events;
  /// The same pointer for as long as the schema stays. A new one first comes with no events.
  std::shared_ptr<const Schema> schema;
  std::int64_t bytes_held = 0;  ///< By the events.
  std::int64_t bytes_read = 0;  ///< Of the input, as stored.
  bool ends_file = false;
  bool idle = false;  ///< All that has arrived has been given.
};

/// `committed` may be called on one thread while another calls the rest.
class EventSource {
 public:
  virtual ~EventSource() = default;

  /// At most `max_events`, or one more so as not to split a change. It does not wait for input.
  [[nodiscard]] virtual Pulled pull(std::int64_t max_events) = 0;
  /// After all that has been pulled.
  [[nodiscard]] virtual SourcePosition position() = 0;
  /// Whether the position has changed in a way that is worth a commit of its own before stopping.
  [[nodiscard]] virtual bool has_news() = 0;
  /// The table now holds this position, so the source may let go of what lies before it.
  virtual void committed(const SourcePosition& position) = 0;
};

}  // namespace calve::ingest
