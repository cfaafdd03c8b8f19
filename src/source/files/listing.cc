#include "source/files/listing.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "input/find_files.h"
#include "storage/location.h"

namespace calve::source::files {
namespace {

constexpr std::size_t number_digits = 10;
constexpr std::int64_t copy_block_bytes = std::int64_t{4} << 20;

bool is_inside(std::string_view path, std::string_view folder) {
  return !folder.empty() && path.size() > folder.size() && path.starts_with(folder) &&
         path[folder.size()] == '/';
}

std::size_t file_name_start(std::string_view name) { return name.rfind('/') + 1; }

void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const bool synced = descriptor >= 0 && (::fsync(descriptor) == 0 || errno == EINVAL);
  const int reason = errno;
  if (descriptor >= 0) ::close(descriptor);
  errno = reason;
  if (!synced) fail_errno("sync", folder.native());
}

/// False if the two are not on one local file system.
bool rename_locally(const std::string& from, const std::string& to) {
  const std::optional<std::string> source = storage::local_path(from);
  const std::optional<std::string> target = storage::local_path(to);
  if (!source || !target) return false;
  const std::filesystem::path folder = std::filesystem::path(*target).parent_path();
  std::error_code ignored;  // The rename reports it.
  std::filesystem::create_directories(folder, ignored);
  if (::rename(source->c_str(), target->c_str()) != 0) {
    if (errno == EXDEV) return false;
    // Another instance of the pipeline may have moved it.
    if (errno != ENOENT || ::access(target->c_str(), F_OK) != 0)
      fail_errno(cat("move ", quote(from), " to"), to);
  }
  sync_folder(folder);
  return true;
}

/// Whether `to` holds the first bytes of `from`, or all of them: what an interrupted copy leaves.
bool is_start_of(const storage::InputFile& to, const storage::InputFile& from) {
  if (to.size() > from.size()) return false;
  for (std::int64_t offset = 0; offset < to.size(); offset += copy_block_bytes) {
    std::string ours(std::min(copy_block_bytes, to.size() - offset), '\0');
    std::string theirs = ours;
    from.read_at(offset, ours);
    to.read_at(offset, theirs);
    if (ours != theirs) return false;
  }
  return true;
}

void copy_bytes(storage::Storage& storage, const storage::InputFile& input, const std::string& to) {
  const std::unique_ptr<storage::OutputFile> output = storage.create(to);
  std::string block;
  for (std::int64_t offset = 0; offset < input.size(); offset += copy_block_bytes) {
    block.resize(std::min(copy_block_bytes, input.size() - offset));
    input.read_at(offset, block);
    output->append(block);
  }
  output->close();
}

}  // namespace

std::string_view fixed_part(std::string_view pattern) {
  const std::size_t wildcard = pattern.find_first_of("*?[{");
  return wildcard == std::string_view::npos ? pattern : pattern.substr(0, pattern.rfind('/', wildcard));
}

std::vector<SourceFile> list_files(storage::Storage& storage, std::string_view pattern) {
  std::vector<SourceFile> files;
  const std::string_view root = fixed_part(pattern);
  for (storage::FileInfo& info : input::find_files(storage, pattern).files) {
    std::string name =
        info.path.substr(is_inside(info.path, root) ? root.size() + 1 : file_name_start(info.path));
    files.push_back({.info = std::move(info), .name = std::move(name)});
  }
  std::ranges::sort(files, {}, &SourceFile::name);
  return files;
}

bool is_unfinished(const SourceFile& file, std::string_view pattern) {
  constexpr std::string_view endings[] = {".tmp", ".part", ".partial", ".inprogress", "._COPYING_"};
  const auto has_ending = [&](std::string_view end) {
    return file.name.ends_with(end) && !pattern.ends_with(end);
  };
  return file.info.size_bytes == 0 || std::ranges::any_of(endings, has_ending);
}

// Linux refuses a read lease on a file that is open for writing. Network file systems refuse one for other
// reasons too, so only the local ones are asked.
bool is_open_for_writing(const SourceFile& file) {
  constexpr std::uint32_t zfs_magic = 0x2fc12fc1;
  constexpr std::uint32_t xfs_magic = 0x58465342;
  constexpr std::uint32_t overlay_magic = 0x794c7630;
  constexpr std::uint32_t local_systems[] = {EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                             xfs_magic,        zfs_magic,         overlay_magic};
  const std::optional<std::string> path = storage::local_path(file.info.path);
  const int descriptor = path ? ::open(path->c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (descriptor < 0) return false;
  struct statfs system{};
  const bool is_local = ::fstatfs(descriptor, &system) == 0 &&
                        std::ranges::contains(local_systems, static_cast<std::uint32_t>(system.f_type));
  // A writer that comes during the lease raises a signal. SIGURG does no harm, while SIGIO would end the
  // process.
  const bool is_open = is_local && ::fcntl(descriptor, F_SETSIG, SIGURG) == 0 &&
                       ::fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  ::close(descriptor);
  return is_open;
}

std::vector<SourceFile> list_source(storage::Storage& storage, const FileOptions& options) {
  std::vector<SourceFile> files = list_files(storage, options.path);
  std::erase_if(files, [&](const SourceFile& file) {
    const auto holds_file = [&](const std::string& folder) { return is_inside(file.info.path, folder); };
    return is_unfinished(file, options.path) || std::ranges::any_of(options.own_folders, holds_file);
  });
  return files;
}

std::string archive_path(std::string_view archive, const ReadFile& file) {
  std::string number = cat(file.number);
  number.insert(0, number_digits - std::min(number_digits, number.size()), '0');
  return storage::join_path(archive, std::string(file.name).insert(file_name_start(file.name), number + '-'));
}

std::map<std::int64_t, SourceFile> list_archive(storage::Storage& storage, std::string_view archive) {
  std::map<std::int64_t, SourceFile> files;
  if (archive.empty()) return files;
  for (storage::FileInfo& info : storage.list(archive, true)) {
    const std::string_view own_name = storage::file_name(info.path);
    const std::optional<std::int64_t> number = parse_int(own_name.substr(0, number_digits));
    if (!number || own_name.size() <= number_digits || own_name[number_digits] != '-') continue;
    SourceFile file{.info = info, .name = info.path.substr(archive.size() + 1)};
    file.original = std::string(file.name).erase(file_name_start(file.name), number_digits + 1);
    if (const auto [other, added] = files.emplace(*number, file); !added) {
      bad_input("the archive ", quote(archive), " has two files of one number, ", quote(other->second.name),
                " and ", quote(file.name),
                "; each pipeline needs an archive of its own, and one instance at a time");
    }
  }
  return files;
}

const SourceFile* find_by_name(const std::vector<SourceFile>& files, const std::string& name) {
  const auto found = std::ranges::lower_bound(files, name, {}, &SourceFile::name);
  return found != files.end() && found->name == name ? &*found : nullptr;
}

ReadFile describe_file(storage::Storage& storage, const SourceFile& file, std::int64_t number) {
  return {.name = file.stream(),
          .number = number,
          .size_bytes = file.info.size_bytes,
          .modified_ms = file.info.modified_ms,
          .fingerprint = fingerprint_of(storage, file.info)};
}

bool is_move_unfinished(storage::Storage& storage, const ReadFile& read, const storage::FileInfo& in_source,
                        const std::string& archived) {
  if (read.size_bytes < 0) return is_start_of(*storage.open(archived), *storage.open(in_source.path));
  return in_source.size_bytes == read.size_bytes && in_source.modified_ms == read.modified_ms;
}

// Another instance may be making the same copy, and about to remove `from`. So a whole copy is never removed,
// and a local one appears whole or not at all, as an object in a store does.
void copy_file(storage::Storage& storage, const std::string& from, const std::string& to) {
  if (storage.stat(to) && !storage.stat(from)) return;
  const std::shared_ptr<storage::InputFile> input = storage.open(from);
  const bool is_local = storage::local_path(to).has_value();
  if (storage.stat(to)) {
    const std::shared_ptr<storage::InputFile> earlier = storage.open(to);
    if (!is_start_of(*earlier, *input))
      fail("cannot move ", quote(from), " to ", quote(to), ": another file is there; move that one away");
    if (!is_local && earlier->size() == input->size()) return;
    if (!is_local) storage.remove(std::span(&to, 1));  // HDFS shows a file while it is written.
  }
  if (!is_local) return copy_bytes(storage, *input, to);
  const std::string hidden = cat(to.substr(0, file_name_start(to)), '.', random_bits(), ".tmp");
  copy_bytes(storage, *input, hidden);
  rename_locally(hidden, to);
}

void move_file(storage::Storage& storage, const std::string& from, const std::string& to) {
  if (storage.stat(to) || !rename_locally(from, to)) {
    copy_file(storage, from, to);
    storage.remove(std::span(&from, 1));
  }
  // The position is about to forget the file, so it must not come back after a power cut.
  if (const std::optional<std::string> local = storage::local_path(from)) {
    sync_folder(std::filesystem::path(*local).parent_path());
  }
}

}  // namespace calve::source::files
