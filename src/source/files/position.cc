#include "source/files/position.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/bytes.h"
#include "base/compression.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "storage/ranges.h"
#include "storage/remote.h"

namespace calve::source::files {
namespace {

constexpr std::string_view state_prefix = "files:1:";
constexpr std::string_view ordered_prefix = "files:2:";
constexpr std::size_t max_state_bytes = std::size_t{1} << 30;
constexpr std::int64_t sample_bytes = 16 * 1024;
constexpr std::int64_t samples = 16;
constexpr std::int64_t fingerprint_block_bytes = samples * sample_bytes;

[[noreturn]] void refuse_damaged() {
  fail(
      "the pipeline's position in the table's properties is damaged; restore the property from an earlier "
      "metadata file, or give the pipeline a new name to read the source from its start");
}

std::string_view without_prefix(std::string_view text) {
  for (const std::string_view prefix : {state_prefix, ordered_prefix}) {
    if (text.starts_with(prefix)) return text.substr(prefix.size());
  }
  if (text.starts_with("files:"))
    fail("the pipeline's position was written by a newer Calve; upgrade this one");
  bad_input(
      "the table's position under this name is not that of a file source; give the pipeline another name");
}

/// Zigzag varints, as in Avro.
void put(std::string& out, std::int64_t number) {
  std::uint64_t bits = (static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63);
  for (; bits >= 0x80; bits >>= 7) out += static_cast<char>(bits | 0x80);
  out += static_cast<char>(bits);
}

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(std::int64_t count) {
    if (count < 0 || std::cmp_greater(count, rest_.size())) refuse_damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::int64_t number() {
    std::uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes(1)[0]);
      bits |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<std::int64_t>((bits >> 1) ^ (~(bits & 1) + 1));
    }
    refuse_damaged();
  }

  std::int64_t number_up_to(std::size_t most) {
    const std::int64_t value = number();
    if (value < 0 || std::cmp_greater(value, most)) refuse_damaged();
    return value;
  }

  /// Of items that take at least a byte each.
  std::int64_t count() { return number_up_to(rest_.size()); }

  std::int64_t add_to(std::int64_t previous) {
    std::int64_t sum = 0;
    if (__builtin_add_overflow(previous, number(), &sum)) refuse_damaged();
    return sum;
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

/// Stored column by column, as differences, so that zstd finds the runs.
constexpr std::int64_t ReadFile::* numeric_columns[] = {&ReadFile::number, &ReadFile::size_bytes,
                                                        &ReadFile::modified_ms};

std::string pack(const FilePosition& position) {
  std::string out;
  put(out, position.cursor.files);
  put(out, position.cursor.events);
  put(out, std::ssize(position.last_event));
  for (const auto& [field_id, hash] : position.last_event) {
    put(out, field_id);
    put(out, hash);
  }
  put(out, std::ssize(position.files));
  std::string_view last_name;
  for (const ReadFile& file : position.files) {
    const std::int64_t shared = std::ranges::mismatch(file.name, last_name).in1 - file.name.begin();
    put(out, shared);
    put(out, std::ssize(file.name) - shared);
    out.append(file.name, shared);
    last_name = file.name;
  }
  for (const auto member : numeric_columns) {
    std::int64_t previous = 0;
    for (const ReadFile& file : position.files)
      put(out, file.*member - std::exchange(previous, file.*member));
  }
  for (const ReadFile& file : position.files) put(out, file.gone ? 1 : 0);
  for (const ReadFile& file : position.files) append_little_endian(out, file.fingerprint);
  if (position.order) append_little_endian(out, *position.order);
  return out;
}

FilePosition unpack(std::string_view bytes, bool has_order) {
  Unpacker in(bytes);
  FilePosition position;
  position.cursor = {.files = in.number_up_to(INT64_MAX), .events = in.number_up_to(INT64_MAX)};
  for (std::int64_t left = in.count(); left > 0; --left) {
    const auto field_id = static_cast<int>(in.number());
    position.last_event[field_id] = static_cast<std::uint16_t>(in.number());
  }
  std::string name;
  for (std::int64_t left = in.count(); left > 0; --left) {
    name.resize(in.number_up_to(name.size()));
    name += in.bytes(in.number());
    position.files.push_back({.name = name});
  }
  for (const auto member : numeric_columns) {
    std::int64_t previous = 0;
    for (ReadFile& file : position.files) previous = file.*member = in.add_to(previous);
  }
  for (ReadFile& file : position.files) file.gone = in.number() != 0;
  for (ReadFile& file : position.files)
    file.fingerprint = load_little_endian<std::uint32_t>(in.bytes(4).data());
  if (has_order) position.order = load_little_endian<std::uint32_t>(in.bytes(4).data());
  if (!in.done()) refuse_damaged();
  return position;
}

/// For a file of more than one block in an object store. Version 0.1.0 stored it for such a file anywhere.
std::uint32_t sampled_fingerprint(const storage::InputFile& input) {
  const std::int64_t size = input.size();
  std::string bytes(fingerprint_block_bytes, '\0');
  for (std::int64_t i = 0; i < samples; ++i) {
    input.read_at((size - sample_bytes) * i / (samples - 1),
                  std::span(bytes).subspan(i * sample_bytes, sample_bytes));
  }
  append_little_endian(bytes, size);
  return static_cast<std::uint32_t>(murmur3(bytes));
}

}  // namespace

const ReadFile* FilePosition::find(std::int64_t number) const {
  const auto found = std::ranges::lower_bound(files, number, {}, &ReadFile::number);
  return found != files.end() && found->number == number ? &*found : nullptr;
}

std::string encode(const FilePosition& position) {
  std::string bytes = compress(Compression::zstd, pack(position), 1);
  append_little_endian(bytes, crc32_of(bytes));
  return cat(position.order ? ordered_prefix : state_prefix, to_base64(bytes));
}

FilePosition decode_file_position(std::string_view state) {
  const std::optional<std::string> bytes = from_base64(without_prefix(state));
  if (!bytes || bytes->size() < 4) refuse_damaged();
  const std::string_view body(bytes->data(), bytes->size() - 4);
  if (crc32_of(body) != load_little_endian<std::uint32_t>(bytes->data() + body.size())) refuse_damaged();
  return unpack(decompress(Compression::zstd, body, max_state_bytes), state.starts_with(ordered_prefix));
}

std::string encode(const FileCursor& cursor) { return cat(state_prefix, cursor.files, ':', cursor.events); }

FileCursor decode_file_cursor(std::string_view text) {
  const std::vector<std::string> parts = split(without_prefix(text), ':');
  if (parts.size() != (text.starts_with(ordered_prefix) ? 3U : 2U)) refuse_damaged();
  const FileCursor cursor{.files = parse_int(parts[0]).value_or(-1),
                          .events = parse_int(parts[1]).value_or(-1)};
  if (cursor.files < 0 || cursor.events < 0) refuse_damaged();
  return cursor;
}

std::string encode(const FileCursor& cursor, std::optional<std::uint32_t> order) {
  return order ? cat(ordered_prefix, cursor.files, ':', cursor.events, ':', *order) : encode(cursor);
}

std::optional<std::uint32_t> decode_file_order(std::string_view cursor) {
  if (!cursor.starts_with(ordered_prefix)) return std::nullopt;
  const std::int64_t order = parse_int(cursor.substr(cursor.rfind(':') + 1)).value_or(-1);
  if (!std::in_range<std::uint32_t>(order)) refuse_damaged();
  return static_cast<std::uint32_t>(order);
}

std::uint32_t order_hash(std::int64_t number, std::string_view name) {
  return static_cast<std::uint32_t>(murmur3(cat(number, '/', name)));
}

std::uint32_t fingerprint_of(storage::Storage& storage, const storage::FileInfo& file) {
  std::shared_ptr<storage::InputFile> input = storage.open(file.path);
  const std::int64_t size = std::min(file.size_bytes, input->size());
  if (size > fingerprint_block_bytes && storage::is_object_store(file.path))
    return sampled_fingerprint(*input);
  std::string bytes(std::min(size, fingerprint_block_bytes), '\0');
  if (std::ssize(bytes) == size) {
    input->read_at(0, bytes);
  } else {
    if (input->is_remote()) input = storage::streamed(std::move(input));
    // CRC-32 is several times as fast as Murmur3.
    std::string checksums;
    for (std::int64_t offset = 0; offset < size; offset += fingerprint_block_bytes) {
      bytes.resize(std::min(fingerprint_block_bytes, size - offset));
      input->read_at(offset, bytes);
      append_little_endian(checksums, crc32_of(bytes));
    }
    bytes = std::move(checksums);
  }
  append_little_endian(bytes, size);
  return static_cast<std::uint32_t>(murmur3(bytes));
}

bool is_same_file(storage::Storage& storage, const ReadFile& read, const storage::FileInfo& file) {
  if (read.size_bytes < 0) return true;
  if (read.size_bytes != file.size_bytes) return false;
  if (read.modified_ms == file.modified_ms) return true;
  if (file.size_bytes > fingerprint_block_bytes && storage::is_object_store(file.path)) {
    // Samples could miss an edit, but an object cannot be edited without getting a new time. A listing may
    // give that time in milliseconds, and a request for the object in whole seconds.
    return std::abs(read.modified_ms - file.modified_ms) < 1000 &&
           read.fingerprint == fingerprint_of(storage, file);
  }
  if (read.fingerprint == fingerprint_of(storage, file)) return true;
  const std::shared_ptr<storage::InputFile> input = storage.open(file.path);
  return input->size() > fingerprint_block_bytes && read.fingerprint == sampled_fingerprint(*input);
}

}  // namespace calve::source::files
