// Keeping a change right when its transaction is replayed after other writers' commits.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "commit/change.h"
#include "commit/checks.h"

namespace calve::commit {

/// What a change took from the earlier steps of its transaction. A replay keeps their snapshot ids, but
/// gives them later sequence numbers and row ids.
class Dependence {
 public:
  Dependence(const OpenTable& table, const Change& change);

  [[nodiscard]] const ReadPoint& read_point() const { return read_; }

  /// Renumbers the files whose data sequence number was an earlier step's. Throws `conflict` if the
  /// change has copied rows whose lineage, which is inside the new files, is no longer true.
  void follow(const plan::TableView& table, Change& change);

 private:
  /// By data file: its first row id and data sequence number.
  using Lineage = std::map<std::string, std::pair<std::optional<std::int64_t>, std::optional<std::int64_t>>>;
  [[nodiscard]] Lineage read_lineage(const plan::TableView& table, const Change& change) const;

  ReadPoint read_;
  std::map<std::size_t, std::int64_t> numbered_like_;  ///< From an index into `added` to a snapshot id.
  std::optional<Lineage> lineage_;
};

}  // namespace calve::commit
