#include "ingest/engine/scratch.h"

#include <utility>

namespace calve::ingest::engine {
namespace {

// A file only grows, so a pipeline that runs for months moves on to new ones. Each closes with its last blob.
constexpr std::int64_t max_file_bytes = 4LL << 30;

}  // namespace

Scratch::Blob::~Blob() {
  if (!file_) return;
  owner_->live_bytes_ -= extent_.size_bytes;
  file_->discard(extent_);
}

void Scratch::Blob::read(std::int64_t offset, std::int64_t size_bytes, void* out) const {
  file_->read({.offset = extent_.offset + offset, .size_bytes = size_bytes}, static_cast<char*>(out));
}

Scratch::Blob Scratch::store(std::string_view bytes) {
  std::shared_ptr<data::SpillFile> file;
  {
    const std::scoped_lock lock(mutex_);
    if (!file_ || file_bytes_ >= max_file_bytes) {
      file_ = std::make_shared<data::SpillFile>(folder_);
      file_bytes_ = 0;
    }
    file_bytes_ += std::ssize(bytes);
    file = file_;
  }
  const data::SpillFile::Extent extent = file->append(bytes);
  live_bytes_ += extent.size_bytes;
  return {*this, std::move(file), extent};
}

}  // namespace calve::ingest::engine
