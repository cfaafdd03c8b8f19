// From messages to events.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "input/kafka/metadata.h"
#include "input/kafka/registry.h"

namespace calve::input::kafka {

struct Format {
  bool is_debezium = false;
  std::shared_ptr<Registry> registry;  ///< Null for JSON.
  Spelling spelling;
};

struct Decoded {
  struct Rejected {
    const Message* message;
    BadValue error;
  };

  std::vector<data::Batch> batches;
  std::vector<const Message*> origins;  ///< Of each row.
  std::vector<Rejected> rejected;
  const Message* truncation = nullptr;  ///< Decoding has ended before it.
};

/// The fields at `metadata` have no paths in the target. Its `on_unknown` may throw `BadValue`; its
/// `on_bad_record` is not used. Throws what the registry throws.
[[nodiscard]] Decoded decode(const Messages& all, std::span<const Message> messages, const Format& format,
                             const TargetPtr& target, const MetadataPaths& metadata);

/// The fields that the messages' values show, without ids; `unknown` for one that was always null.
/// Those of JSON that are `known` keep their types, unless they need wider ones.
[[nodiscard]] std::vector<Field> describe(const Messages& all, std::span<const Message> messages,
                                          const Format& format, const std::vector<Field>& known,
                                          int format_version);

}  // namespace calve::input::kafka
