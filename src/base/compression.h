// Whole-buffer compression, for metadata and Avro blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace calve {

enum class Compression : std::uint8_t { gzip, deflate, zstd, snappy };  ///< `deflate` is raw.

[[nodiscard]] std::string compress(Compression codec, std::string_view bytes, std::optional<int> level = {});
/// Throws `bad_input` on damage, or if the result would be larger than `max_bytes`.
[[nodiscard]] std::string decompress(Compression codec, std::string_view bytes, std::size_t max_bytes);
[[nodiscard]] std::uint32_t crc32_of(std::string_view bytes);

}  // namespace calve
