// A library for LD_PRELOAD that makes a real process meet a fault at an exact point of its work.
//
// A step is a system call that changes or syncs a file under $FAULT_FOLDER. At step $FAULT_STEP, $FAULT
// strikes:
//   kill    the process gets SIGKILL
//   full    from then on no byte can be written under that folder, and no folder made
//   clock   the time of day jumps back by a day
// When it strikes, the file $FAULT_MARK is made.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <string_view>

namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::atomic<long> steps = 0;
std::atomic<bool> has_struck = false;

/// Whether the disk is full for this path.
bool step(std::string_view path) {
  if (!path.starts_with(setting("FAULT_FOLDER"))) return false;
  if (std::to_string(++steps) == setting("FAULT_STEP")) {
    close(creat(std::getenv("FAULT_MARK"), 0600));
    has_struck = true;
    if (setting("FAULT") == "kill") kill(getpid(), SIGKILL);
  }
  if (!has_struck || setting("FAULT") != "full") return false;
  errno = ENOSPC;
  return true;
}

bool step(int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return readlink(link.c_str(), path.data(), path.size() - 1) > 0 && step(path.data());
}

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ssize_t write(int file, const void* bytes, size_t size) {
  return step(file) ? -1 : real<decltype(write)>("write")(file, bytes, size);
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return step(file) ? -1 : real<decltype(pwrite)>("pwrite")(file, bytes, size, offset);
}

ssize_t pwrite64(int file, const void* bytes, size_t size, off64_t offset) {
  return step(file) ? -1 : real<decltype(pwrite64)>("pwrite64")(file, bytes, size, offset);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return access(path, F_OK) != 0 && step(path) ? -1 : real<int(const char*, mode_t)>("mkdir")(path, mode);
}

int fsync(int file) {
  step(file);
  return real<decltype(fsync)>("fsync")(file);
}

int fdatasync(int file) {
  step(file);
  return real<decltype(fdatasync)>("fdatasync")(file);
}

int link(const char* from, const char* to) noexcept {
  return step(to) ? -1 : real<int(const char*, const char*)>("link")(from, to);
}

int rename(const char* from, const char* to) noexcept {
  step(to);
  return real<int(const char*, const char*)>("rename")(from, to);
}

int unlink(const char* path) noexcept {
  step(path);
  return real<int(const char*)>("unlink")(path);
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static auto* const read_clock = real<int(clockid_t, timespec*)>("clock_gettime");
  const int result = read_clock(clock, time);
  if (has_struck && clock == CLOCK_REALTIME && setting("FAULT") == "clock") time->tv_sec -= 86'400;
  return result;
}
}
#pragma GCC visibility pop
