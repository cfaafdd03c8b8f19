#include "storage/local_folders.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/error.h"

namespace calve::storage {
namespace {

/// Another writer may prune a folder between our making it and using it.
constexpr int max_attempts = 100;
/// Forgetting costs only a repeated sync, or an empty folder that stays.
constexpr std::size_t max_remembered = 50'000;

void remember(std::set<std::string>& folders, const std::string& folder) {
  if (folders.size() >= max_remembered) folders.clear();
  folders.insert(folder);
}

void sync_entries(const std::string& folder) {
  const Descriptor descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor.get() >= 0 && ::fsync(descriptor.get()) == 0) return;
  // A folder that we may only pass through, or whose file system has nothing to sync.
  if (errno == EACCES || errno == EINVAL || errno == EROFS) return;
  fail_errno("sync the folder", folder);
}

}  // namespace

bool Descriptor::close() noexcept { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == 0 || slash == std::string::npos ? "/" : path.substr(0, slash);
}

bool LocalFolders::make(const std::string& folder) {
  int result = ::mkdir(folder.c_str(), 0777);
  if (result != 0 && errno == ENOENT && folder != "/") {
    if (!make(parent_of(folder))) return false;
    result = ::mkdir(folder.c_str(), 0777);
  }
  if (result != 0 && errno == ENOENT) return false;
  if (result != 0 && errno != EEXIST) fail_errno("create the folder", folder);
  const std::lock_guard lock(mutex_);
  durable_.erase(folder);
  if (result == 0) remember(made_, folder);
  return true;
}

Descriptor LocalFolders::create_file(const std::string& path) {
  for (int attempt = 1;; ++attempt) {
    Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.get() >= 0) return file;
    if (errno != ENOENT || attempt == max_attempts) fail_errno("create", path);
    make(parent_of(path));
  }
}

void LocalFolders::create_lasting(const std::string& folder) {
  for (int attempt = 1; !make(folder); ++attempt) {
    if (attempt == max_attempts) fail_errno("create the folder", folder);
  }
  sync(folder);
  const std::lock_guard lock(mutex_);
  made_.erase(folder);
}

void LocalFolders::sync(const std::string& folder) {
  sync_entries(folder);
  std::vector<std::string> pending;
  {
    const std::lock_guard lock(mutex_);
    for (std::string next = folder; next != "/"; next = parent_of(next)) {
      if (!durable_.contains(next)) pending.push_back(next);
    }
  }
  for (const std::string& each : pending) sync_entries(parent_of(each));
  const std::lock_guard lock(mutex_);
  for (const std::string& each : pending) remember(durable_, each);
}

void LocalFolders::prune(std::string folder) {
  const std::lock_guard lock(mutex_);
  while (made_.contains(folder) && ::rmdir(folder.c_str()) == 0) {
    made_.erase(folder);
    durable_.erase(folder);
    folder = parent_of(folder);
  }
}

}  // namespace calve::storage
