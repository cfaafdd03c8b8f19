#include <ostream>

#include "calve/catalog.h"
#include "storage/storage.h"

namespace calve {
namespace {

/// A stream swallows what its buffer throws, so this one keeps it.
struct FileBuffer final : std::streambuf {
  std::streamsize xsputn(const char* bytes, std::streamsize size) override {
    try {
      file->append({bytes, static_cast<std::size_t>(size)});
      return size;
    } catch (...) {
      failure = std::current_exception();
      return 0;
    }
  }

  std::unique_ptr<storage::OutputFile> file;
  std::exception_ptr failure;
};

}  // namespace

std::int64_t upload_rows(Rows rows, std::string_view format, std::string_view location,
                         const Properties& storage) {
  const storage::StoragePtr files = storage::open_storage(storage);
  FileBuffer buffer;
  buffer.file = files->create(location);
  std::ostream out(&buffer);
  try {
    const std::int64_t count = print_rows(std::move(rows), format, out);
    buffer.file->close();
    return count;
  } catch (...) {
    if (buffer.failure) std::rethrow_exception(buffer.failure);
    throw;
  }
}

}  // namespace calve
