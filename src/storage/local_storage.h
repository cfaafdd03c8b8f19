// The machine's own file system.
#pragma once

#include "storage/storage.h"

namespace calve::storage {

/// A folder that it made for a file goes again when the last file in it is removed.
[[nodiscard]] StoragePtr open_local_storage();

}  // namespace calve::storage
