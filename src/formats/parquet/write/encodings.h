// Parquet's encodings.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "columns/leaves.h"

namespace calve::formats::parquet_write {

/// The values are those of parquet.thrift.
enum class Encoding : std::uint8_t { plain = 0, rle = 3, delta = 5, delta_length = 6, dictionary = 8 };

/// Appends levels or dictionary indices in the RLE/bit-packing hybrid encoding. `bits` is at least 1.
void append_hybrid(std::string& out, std::span<const std::uint8_t> numbers, int bits);
void append_hybrid(std::string& out, std::span<const std::uint32_t> numbers, int bits);
void append_run(std::string& out, std::uint32_t number, std::int64_t count, int bits);

/// Appends the values in a delta encoding if `delta` is set and the type has one, and otherwise as PLAIN.
Encoding append_values(std::string& out, columns::Physical physical, const columns::PlainValues& values,
                       bool delta);

}  // namespace calve::formats::parquet_write
