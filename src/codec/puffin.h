// Deletion vectors in Puffin files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/positions.h"

namespace calve::codec {

struct DeletionVector {
  std::string data_file;
  Positions positions;
};

struct EncodedVectors {
  struct Blob {
    std::int64_t offset = 0;
    std::int64_t size_bytes = 0;
  };
  std::string bytes;        ///< The whole file.
  std::vector<Blob> blobs;  ///< One for each vector.
};

[[nodiscard]] EncodedVectors encode_vectors(std::span<const DeletionVector> vectors);
/// One blob, as a manifest entry locates it. Checks the length, magic and checksum.
[[nodiscard]] Positions decode_vector(std::string_view blob);

}  // namespace calve::codec
