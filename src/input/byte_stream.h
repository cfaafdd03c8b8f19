// Bytes that are read from start to end: files, pipes, and what they decompress to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/resources.h"
#include "storage/storage.h"

namespace calve::input {

/// Fills the span, or less of it at the end, and returns how much.
using ByteStream = std::move_only_function<std::size_t(std::span<char>)>;

[[nodiscard]] ByteStream stream_file(std::shared_ptr<storage::InputFile> file);
/// `-` is standard input.
[[nodiscard]] ByteStream stream_pipe(const std::string& path, const Resources& resources);
/// Whether the path names something that can be read only once.
[[nodiscard]] bool is_pipe(const std::string& path);

/// The first bytes, which the stream will still give.
[[nodiscard]] std::string peek(ByteStream& stream, std::size_t size);

[[nodiscard]] bool is_compressed(std::string_view start);
/// Of gzip or zstd, with any number of members. Damage and a missing end throw `bad_input`.
[[nodiscard]] ByteStream decompressed(ByteStream stream, std::string name);

/// Copies it to a file in the spill folder that has no name, and so leaves nothing behind.
[[nodiscard]] std::shared_ptr<storage::InputFile> spool(ByteStream stream, const Resources& resources);

}  // namespace calve::input
