// Hiding a remote store's round trips: writing behind the caller, and opening files ahead of it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "storage/storage.h"

namespace calve::storage {

/// One table's transfers. Thread-safe; destroying it waits for them.
class Transfers;

[[nodiscard]] std::shared_ptr<Transfers> make_transfers();

/// `inner`, but closing a remote file only starts its upload, so that all the files of a commit travel at
/// once. It can be read back at any time, and from memory if it is small. Call `settle` before naming it to
/// anyone else.
[[nodiscard]] StoragePtr overlapped(StoragePtr inner, std::shared_ptr<Transfers> transfers);

/// Without that: for whoever writes files that another process will commit.
[[nodiscard]] StoragePtr direct(const StoragePtr& storage);

/// Waits for every file that has been closed. Throws if any failed and has not been removed since.
void settle(Transfers& transfers);

/// While it lives, opening one of the files also opens the next few in the background. It does nothing
/// unless the storage is `overlapped`.
class Prefetch {
 public:
  Prefetch(Storage& storage, std::vector<std::string> paths);
  Prefetch(Prefetch&&) noexcept;
  Prefetch& operator=(Prefetch&&) = delete;
  ~Prefetch();

  struct Plan;

 private:
  std::shared_ptr<Transfers> transfers_;
  std::unique_ptr<Plan> plan_;
};

/// Whether a `Prefetch` would do anything.
[[nodiscard]] bool is_overlapped(const Storage& storage);

}  // namespace calve::storage
