#include "source/files/routed_positions.h"

#include <functional>
#include <ranges>

#include "base/error.h"
#include "source/files/declarations.h"
#include "source/files/order.h"
#include "source/files/routed_decoder.h"

namespace calve::source::files {
namespace {

/// Under routes, a position inside a file of Debezium's events counts records and not events. So such a file
/// is read from its start, and the table's declarations say how many events it must skip.
std::string adopt_files(const FileOptions& options, const std::string& state) {
  FileDeclarations declarations;
  FilePosition position = decode_file_position(take_declarations(state, declarations));
  position.last_event.clear();
  if (options.format.debezium) position.cursor.events = 0;
  return encode(position);
}

std::optional<std::string> pass_archived(const FileOptions& options, storage::Storage& storage,
                                         const std::string* state) {
  const std::map<std::int64_t, SourceFile> archive = list_archive(storage, options.archive);
  if (archive.empty()) return std::nullopt;
  FilePosition position = state != nullptr ? decode_file_position(*state) : FilePosition{.order = 0};
  check_archive(position, archive);
  const std::int64_t end = archive.rbegin()->first + 1;
  if (end <= position.cursor.files) return std::nullopt;

  std::erase_if(position.files, [&](const ReadFile& file) { return file.number >= position.cursor.files; });
  for (const auto& [number, file] :
       std::ranges::subrange(archive.lower_bound(position.cursor.files), archive.end())) {
    if (number != position.cursor.files) position.order.reset();
    if (position.order) *position.order += order_hash(number, file.original);
    position.cursor = {number + 1};
    // The name now stands for this file, or for a later one.
    std::erase_if(position.files, [&](const ReadFile& read) { return read.name == file.original; });
  }
  // Files are archived in order, so only the last can still be in the source.
  const SourceFile& last = archive.rbegin()->second;
  const std::vector<SourceFile> listed = list_source(storage, options);
  const SourceFile* left = find_by_name(listed, last.original);
  if (left != nullptr && is_move_unfinished(storage, {.size_bytes = -1}, left->info, last.info.path))
    position.files.push_back(describe_file(storage, *left, end - 1));
  position.last_event.clear();
  return encode(position);
}

std::string rewind_files(const FileOptions& options, const std::string& state, const std::string& text,
                         bool had_routes) {
  const FileCursor cursor = decode_file_cursor(text);
  if (!had_routes && options.format.debezium && cursor.events > 0) {
    conflict(
        "cannot replay from the middle of a file that was read before the pipeline had 'tables'; roll back "
        "to a snapshot that ends a file, or start with --set on-rollback=continue");
  }
  return encode(cut_at(decode_file_position(state), cursor, decode_file_order(text)));
}

}  // namespace

PositionAlgebra file_positions(const FileOptions& options) {
  return {.adopt = [options](const std::string& state, std::int64_t) { return adopt_files(options, state); },
          .covers =
              [](const std::string& state, const std::string& other) {
                const FilePosition ours = decode_file_position(state);
                const FilePosition theirs = decode_file_position(other);
                return ours.cursor >= theirs.cursor &&
                       !OrderHistory(ours, theirs, {}).difference_from(theirs);
              },
          .cursors =
              [](const std::string& state, const std::vector<std::vector<std::string>>& topics) {
                const FilePosition position = decode_file_position(state);
                return std::vector(topics.size(), encode(position.cursor, position.order));
              },
          .rewind = std::bind_front(rewind_files, options),
          .streams =
              [options](storage::Storage& storage, const std::string& state) {
                std::vector<StreamName> streams;
                if (options.format.debezium) return streams;
                for (const ReadFile& file : decode_file_position(state).files)
                  streams.push_back(name_file(file.name));
                for (const auto& [number, file] : list_archive(storage, options.archive))
                  streams.push_back(name_file(file.original));
                return streams;
              },
          .pass_released = std::bind_front(pass_archived, options)};
}

}  // namespace calve::source::files
