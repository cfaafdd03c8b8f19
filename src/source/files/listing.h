// The files in a source's folder and in its archive.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "source/files/options.h"
#include "source/files/position.h"

namespace calve::source::files {

struct SourceFile {
  storage::FileInfo info;
  std::string name;         ///< The end of the path, below the source's folder.
  std::string original;     ///< For a file in the archive: its name in the source's folder.
  std::int64_t number = 0;  ///< For a file that is being read: how many were read before it.
  /// With routes and Debezium's events: the position's number of events after the records that are being
  /// decoded.
  std::int64_t events_read = 0;

  /// The name by which routes know it.
  [[nodiscard]] const std::string& stream() const { return original.empty() ? name : original; }
  [[nodiscard]] std::string root() const { return info.path.substr(0, info.path.size() - name.size() - 1); }
};

/// Whether the file is empty, or has an ending such as `.tmp` that the pattern does not ask for.
[[nodiscard]] bool is_unfinished(const SourceFile& file, std::string_view pattern);
/// Whether a process has the file open for writing. False where the system does not tell: on a remote
/// store or a network file system, and for another user's file without the capability CAP_LEASE.
[[nodiscard]] bool is_open_for_writing(const SourceFile& file);
/// The source's files, sorted by name, without unfinished files and the pipeline's own folders.
[[nodiscard]] std::vector<SourceFile> list_source(storage::Storage& storage, const FileOptions& options);
/// The files of a path, folder or glob, sorted by name. Only hidden names are left out.
[[nodiscard]] std::vector<SourceFile> list_files(storage::Storage& storage, std::string_view pattern);
/// The part of a pattern above its first wildcard.
[[nodiscard]] std::string_view fixed_part(std::string_view pattern);

/// Files keep their folders in the archive, and their names start with their number, so that the order
/// of reading is kept and no name is used twice: `day=1/0000000042-events.jsonl`.
[[nodiscard]] std::string archive_path(std::string_view archive, const ReadFile& file);
/// The archive's files, by their number.
[[nodiscard]] std::map<std::int64_t, SourceFile> list_archive(storage::Storage& storage,
                                                              std::string_view archive);
/// The file of this name among `files`, which are sorted by name; null if there is none.
[[nodiscard]] const SourceFile* find_by_name(const std::vector<SourceFile>& files, const std::string& name);
/// What the position keeps of a file that is read as this number.
[[nodiscard]] ReadFile describe_file(storage::Storage& storage, const SourceFile& file, std::int64_t number);

/// For a file that is in the archive, while the source has one of its name: whether that is the same file,
/// whose move was cut short, and not a new one.
[[nodiscard]] bool is_move_unfinished(storage::Storage& storage, const ReadFile& read,
                                      const storage::FileInfo& in_source, const std::string& archived);

/// The move is durable when this returns, and idempotent. It never replaces a different file.
void move_file(storage::Storage& storage, const std::string& from, const std::string& to);
/// Copies with the guarantees of `move_file`.
void copy_file(storage::Storage& storage, const std::string& from, const std::string& to);

}  // namespace calve::source::files
