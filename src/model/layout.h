// How rows are laid out in files: partition specs and sort orders.
#pragma once

#include <compare>
#include <string>
#include <vector>

#include "model/schema.h"
#include "model/transform.h"
#include "model/value.h"

namespace calve {

inline constexpr int first_partition_field_id = 1000;

struct PartitionField {
  int source_id = 0;
  int field_id = 0;
  std::string name;
  Transform transform;

  bool operator==(const PartitionField&) const = default;
};

struct PartitionSpec {
  int id = 0;
  std::vector<PartitionField> fields;

  bool operator==(const PartitionSpec&) const = default;
};

/// One partition of a table. Ordered by `compare`, so it can key a `std::map`.
struct Partition {
  int spec_id = 0;
  std::vector<Value> values;  ///< One for each field of the spec.

  std::strong_ordering operator<=>(const Partition& other) const;
  bool operator==(const Partition& other) const { return std::is_eq(*this <=> other); }
};

struct SortField {
  int source_id = 0;
  Transform transform;
  bool descending = false;
  bool nulls_first = true;

  bool operator==(const SortField&) const = default;
};

struct SortOrder {
  int id = 0;  ///< 0 is the order with no fields.
  std::vector<SortField> fields;

  bool operator==(const SortOrder&) const = default;
};

/// True also if all of its fields are `void`.
[[nodiscard]] bool is_unpartitioned(const PartitionSpec& spec);

/// The optional fields of a partition tuple. One whose source is not in `schema` has the transform's
/// fixed result type, or else `unknown`.
[[nodiscard]] std::vector<Field> partition_type(const PartitionSpec& spec, const Schema& schema);

/// `ts_hour=2026-01-01-03/level=a%2Fb`; `type` is the spec's `partition_type`.
[[nodiscard]] std::string partition_path(const PartitionSpec& spec, const std::vector<Field>& type,
                                         const Partition& partition);

/// Throws `bad_input` unless rows of `schema` can be written this way.
void validate(const PartitionSpec& spec, const Schema& schema);
void validate(const SortOrder& order, const Schema& schema);

}  // namespace calve
