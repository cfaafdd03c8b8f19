// Bytes on the local disk, for as long as their owner lives.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "data/spill_file.h"

namespace calve::ingest::engine {

/// Thread-safe. Its files have no names, so no later process can find, or trust, what they held.
/// It must outlive its blobs.
class Scratch {
 public:
  /// Gives its space back when it is destroyed.
  class Blob {
   public:
    Blob(Blob&& other) noexcept = default;
    Blob& operator=(Blob&&) = delete;
    ~Blob();

    [[nodiscard]] std::int64_t size_bytes() const { return extent_.size_bytes; }
    void read(std::int64_t offset, std::int64_t size_bytes, void* out) const;

   private:
    friend class Scratch;
    Blob(Scratch& owner, std::shared_ptr<data::SpillFile> file, data::SpillFile::Extent extent)
        : owner_(&owner), file_(std::move(file)), extent_(extent) {}

    Scratch* owner_;
    std::shared_ptr<data::SpillFile> file_;
    data::SpillFile::Extent extent_;
  };

  explicit Scratch(std::string folder) : folder_(std::move(folder)) {}

  [[nodiscard]] Blob store(std::string_view bytes);
  /// Of the blobs that are alive.
  [[nodiscard]] std::int64_t size_bytes() const { return live_bytes_; }

 private:
  const std::string folder_;
  std::atomic<std::int64_t> live_bytes_ = 0;
  std::mutex mutex_;
  std::shared_ptr<data::SpillFile> file_;
  std::int64_t file_bytes_ = 0;
};

}  // namespace calve::ingest::engine
