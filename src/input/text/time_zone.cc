#include <chrono>
#include <stdexcept>

#include "base/error.h"
#include "input/text/spelling.h"

namespace calve::input {

ZoneOffset find_time_zone(const std::string& name) {
  const std::optional<DateTime> fixed = parse_iso_date_time("2000-01-01T00:00:00" + name);
  if (fixed && fixed->offset_seconds) {
    return [offset = fixed->offset_seconds](std::int64_t) { return offset; };
  }
  const std::chrono::time_zone* zone = nullptr;
  try {
    zone = std::chrono::locate_zone(name);
  } catch (const std::runtime_error&) {
    bad_input("--time-zone ", quote(name), " is not known; use a name such as Europe/Paris, or +01:00");
  }
  // A look-up is slow, so each copy of the function remembers the span that the last one lay in.
  return [zone, span = std::chrono::sys_info{}](std::int64_t local_seconds) mutable -> std::optional<int> {
    const std::chrono::seconds local(local_seconds);
    const std::chrono::days margin(2);
    if (local - margin < span.begin.time_since_epoch() || local + margin > span.end.time_since_epoch()) {
      const std::chrono::local_info info = zone->get_info(std::chrono::local_seconds(local));
      if (info.result != std::chrono::local_info::unique) return std::nullopt;
      span = info.first;
    }
    return static_cast<int>(span.offset.count());
  };
}

}  // namespace calve::input
