// The envelope that Debezium puts around a changed row.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace calve::input {

/// The parts of an event as JSON text; empty where they are absent or null.
struct Envelope {
  std::string_view schema;
  std::string_view before;
  std::string_view after;
  std::string_view op;  ///< Without its quotes.
  bool is_tombstone = false;
};

/// For the records of one block.
class EnvelopeOpener {
 public:
  /// Is offered the start of `after`, and the parts before it. Returns its end, or null to decline.
  using ReadAfter = std::function<const char*(const char* at, const Envelope& so_far)>;

  /// `read_after` spares the search for the end of a row that is to be read anyway.
  explicit EnvelopeOpener(ReadAfter read_after = {});
  ~EnvelopeOpener();

  /// Throws `BadValue`.
  [[nodiscard]] Envelope open(std::string_view record);

 private:
  /// The end of an object with nothing unusual in it, or null.
  const char* scan(const char* at, const char* end, bool is_outermost, Envelope& envelope);

  ReadAfter read_after_;
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::string_view last_schema_;
};

}  // namespace calve::input
