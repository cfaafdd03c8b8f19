// The position of a file source: which files have been read, and in what order.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.h"

namespace calve::source::files {

/// Hashes of an event's values, by field id, which tell it from the events around it.
using EventFingerprint = std::map<int, std::uint16_t>;

struct ReadFile {
  std::string name;         ///< Below the source's folder.
  std::int64_t number = 0;  ///< How many files were read before it.
  /// -1 if it was left unread for a table that is behind. It may then change, so that the user can mend it.
  std::int64_t size_bytes = 0;
  std::int64_t modified_ms = 0;
  std::uint32_t fingerprint = 0;
  /// It has left the folder. It is remembered until the next file is read, in case it comes back.
  bool gone = false;

  bool operator==(const ReadFile&) const = default;
};

/// All of the first `files` files have been read, and `events` of the next.
struct FileCursor {
  std::int64_t files = 0;
  std::int64_t events = 0;

  auto operator<=>(const FileCursor&) const = default;
};

struct FilePosition {
  FileCursor cursor;
  /// By ascending number. One whose number is `cursor.files` has been read in part.
  std::vector<ReadFile> files;
  EventFingerprint last_event;  ///< Of the file that has been read in part.
  /// With routes, the sum of `order_hash` over the files that have been read whole, from any first value. It
  /// tells apart positions that have numbered the files differently, after they have forgotten those files.
  std::optional<std::uint32_t> order;

  /// The file that has been read in part; null if there is none.
  [[nodiscard]] const ReadFile* partial() const {
    return !files.empty() && files.back().number == cursor.files ? &files.back() : nullptr;
  }
  /// Null if it does not list that file.
  [[nodiscard]] const ReadFile* find(std::int64_t number) const;
  bool operator==(const FilePosition&) const = default;
};

/// The decoders throw on damage, and on the text of another source or of a newer version.
[[nodiscard]] std::string encode(const FilePosition& position);
[[nodiscard]] FilePosition decode_file_position(std::string_view state);
[[nodiscard]] std::string encode(const FileCursor& cursor);
[[nodiscard]] FileCursor decode_file_cursor(std::string_view text);
/// A cursor that also holds `FilePosition::order`. Each of the two decoders takes either form.
[[nodiscard]] std::string encode(const FileCursor& cursor, std::optional<std::uint32_t> order);
[[nodiscard]] std::optional<std::uint32_t> decode_file_order(std::string_view cursor);

[[nodiscard]] std::uint32_t order_hash(std::int64_t number, std::string_view name);

/// A hash of the size and of all the content.
[[nodiscard]] std::uint32_t fingerprint_of(storage::Storage& storage, const storage::FileInfo& file);
/// Reads nothing if the size and the time of modification tell.
[[nodiscard]] bool is_same_file(storage::Storage& storage, const ReadFile& read,
                                const storage::FileInfo& file);

}  // namespace calve::source::files
