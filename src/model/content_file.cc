#include "model/content_file.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace calve {
namespace {

/// In the order of `FileFormat`.
constexpr auto format_names = std::to_array<std::string_view>({"parquet", "orc", "avro", "puffin"});

}  // namespace

std::string_view to_string(FileFormat format) { return format_names.at(static_cast<std::size_t>(format)); }

FileFormat parse_file_format(std::string_view name) {
  for (std::size_t index = 0; index < format_names.size(); ++index) {
    if (equals_ignoring_case(name, format_names[index])) return static_cast<FileFormat>(index);
  }
  bad_input("the file format ", quote(name), " is not one of parquet, orc and avro");
}

std::string identity(const ContentFile& file) {
  return is_vector(file) ? cat(file.path, '#', file.content_offset.value_or(0)) : file.path;
}

const ColumnMetrics* find_metrics(const ContentFile& file, int field_id) {
  const auto found = std::ranges::lower_bound(file.metrics, field_id, {}, &ColumnMetrics::field_id);
  return found != file.metrics.end() && found->field_id == field_id ? &*found : nullptr;
}

std::optional<std::string_view> only_target(const ContentFile& deletes) {
  if (deletes.content != Content::position_deletes) return std::nullopt;
  if (deletes.referenced_data_file) return *deletes.referenced_data_file;
  const ColumnMetrics* paths = find_metrics(deletes, reserved::position_deletes().fields.front().id);
  if (paths == nullptr || !paths->lower || paths->lower != paths->upper) return std::nullopt;
  return *paths->lower;
}

}  // namespace calve
