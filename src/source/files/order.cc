#include "source/files/order.h"

#include <algorithm>

#include "base/error.h"

namespace calve::source::files {

OrderHistory::OrderHistory(const FilePosition& position, const FilePosition& earlier,
                           const std::map<std::int64_t, SourceFile>& archive)
    : files_(position.cursor.files) {
  const auto is_needed = [&](std::int64_t number) {
    return number >= earlier.cursor.files || earlier.find(number) != nullptr;
  };
  for (const ReadFile& file : position.files) {
    if (is_needed(file.number)) names_.emplace(file.number, file.name);
  }
  for (const auto& [number, file] : archive) {
    if (number < files_ && is_needed(number)) names_.emplace(number, file.original);
  }
  if (!position.order) return;
  orders_.push_back(*position.order);
  // A reader whose tables stop in the file that was read in part passes the rest of it.
  if (const ReadFile* partial = position.partial()) orders_.back() += order_hash(files_++, partial->name);
  for (std::int64_t number = files_ - 1; number >= earlier.cursor.files && names_.contains(number); --number)
    orders_.push_back(orders_.back() - order_hash(number, names_.at(number)));
}

std::optional<std::uint32_t> OrderHistory::after(std::int64_t files) const {
  const std::int64_t back = files_ - files;
  return back >= 0 && back < std::ssize(orders_) ? std::optional(orders_[back]) : std::nullopt;
}

std::optional<std::string> OrderHistory::difference_from(const FilePosition& earlier) const {
  for (const ReadFile& file : earlier.files) {
    const auto other = names_.find(file.number);
    if (other != names_.end() && other->second != file.name)
      return cat(quote(file.name), " where the pipeline's other tables have read ", quote(other->second));
  }
  const std::optional<std::uint32_t> order = after(earlier.cursor.files);
  if (!order || !earlier.order || order == earlier.order) return std::nullopt;
  return "the files in another order than the pipeline's other tables";
}

void check_archive(const FilePosition& position, const std::map<std::int64_t, SourceFile>& archive) {
  for (const ReadFile& file : position.files) {
    const auto archived = archive.find(file.number);
    if (archived == archive.end() || archived->second.original == file.name) continue;
    bad_input(quote(archived->second.info.path), " has the number under which the pipeline has read ",
              quote(file.name), "; each pipeline needs an archive of its own, and one instance at a time");
  }
}

FilePosition cut_at(FilePosition position, const FileCursor& cursor, std::optional<std::uint32_t> order) {
  if (cursor == position.cursor) return position;
  const std::int64_t end = cursor.files + (cursor.events > 0 ? 1 : 0);
  std::erase_if(position.files, [&](const ReadFile& file) { return file.number >= end; });
  position.cursor = cursor;
  position.order = order;
  position.last_event.clear();
  return position;
}

}  // namespace calve::source::files
