// The order in which a pipeline with routes has read its files.
//
// Two instances that write different tables can number the files differently before they notice each other. A
// table that went on in another order than its own would miss some files and get others twice.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "source/files/listing.h"
#include "source/files/position.h"

namespace calve::source::files {

/// What a position and the archive tell of the way from an earlier position to it.
class OrderHistory {
 public:
  OrderHistory() = default;
  OrderHistory(const FilePosition& position, const FilePosition& earlier,
               const std::map<std::int64_t, SourceFile>& archive);

  /// `FilePosition::order` after so many files, if the names of all later ones are known.
  [[nodiscard]] std::optional<std::uint32_t> after(std::int64_t files) const;
  /// What `earlier` has read otherwise, for a message. Nothing if there is no sign of that.
  [[nodiscard]] std::optional<std::string> difference_from(const FilePosition& earlier) const;

 private:
  std::map<std::int64_t, std::string> names_;
  std::int64_t files_ = 0;
  std::vector<std::uint32_t> orders_;  ///< From the position backwards.
};

/// Throws `bad_input` if an archived file has a number that the position gives to another, since no table in
/// the position's order would ever get it.
void check_archive(const FilePosition& position, const std::map<std::int64_t, SourceFile>& archive);

/// The earlier position that has this cursor and order.
[[nodiscard]] FilePosition cut_at(FilePosition position, const FileCursor& cursor,
                                  std::optional<std::uint32_t> order);

}  // namespace calve::source::files
