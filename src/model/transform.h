// Partition transforms, on single values. data/ has them for whole columns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/schema.h"
#include "model/value.h"

namespace calve {

enum class TransformKind : std::uint8_t {
  identity,
  bucket,
  truncate,
  year,
  month,
  day,
  hour,
  always_null,   ///< `void`
  unrecognised,  ///< Can be read, without pruning, but not written.
};

struct Transform {
  TransformKind kind = TransformKind::identity;
  int parameter = 0;  ///< The number of buckets, or the width.
  std::string name;   ///< Of an unrecognised transform.

  bool operator==(const Transform&) const = default;
};

/// As in metadata JSON: `bucket[16]`.
[[nodiscard]] std::string to_string(const Transform& transform);
[[nodiscard]] Transform parse_transform(std::string_view text);

[[nodiscard]] bool applies_to(const Transform& transform, const Type& source);
/// `day` gives a date; an unrecognised transform gives `unknown`.
[[nodiscard]] Type result_type(const Transform& transform, const Type& source);
/// Whether `a <= b` implies the same of their results.
[[nodiscard]] bool preserves_order(const Transform& transform);

/// Throws `bad_input` where the result would not fit its type, since engines disagree on those.
[[nodiscard]] Value apply_transform(const Transform& transform, const Type& source, const Value& value);

/// A result as Java spells it in a path, before escaping: `2026-01-01-03` for an hour.
[[nodiscard]] std::string to_human(const Transform& transform, const Type& result, const Value& value);

}  // namespace calve
