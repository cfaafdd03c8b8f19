#include "codec/puffin.h"

#include <bit>

#include "base/bytes.h"
#include "base/compression.h"
#include "base/error.h"
#include "codec/json.h"
#include "model/schema.h"

namespace calve::codec {
namespace {

constexpr std::string_view file_magic = "PFA1";
constexpr std::string_view vector_magic = "\xd1\xd3\x39\x64";
constexpr std::size_t word_bytes = 4;

void append_big_endian(std::string& out, std::uint32_t number) {
  append_little_endian(out, std::byteswap(number));
}

std::uint32_t load_big_endian(std::string_view bytes) {
  return std::byteswap(load_little_endian<std::uint32_t>(&bytes[0]));
}

}  // namespace

EncodedVectors encode_vectors(std::span<const DeletionVector> vectors) {
  EncodedVectors file{.bytes = std::string(file_magic)};
  JsonWriter footer;
  footer.begin_object().key("blobs").begin_array();
  for (const DeletionVector& vector : vectors) {
    const std::string body = cat(vector_magic, vector.positions.to_portable());
    if (body.size() > INT32_MAX) fail("the deletion vector of ", quote(vector.data_file), " is over 2 GiB");
    const std::int64_t offset = std::ssize(file.bytes);
    append_big_endian(file.bytes, body.size());
    file.bytes += body;
    append_big_endian(file.bytes, crc32_of(body));
    const auto& blob = file.blobs.emplace_back(offset, std::ssize(file.bytes) - offset);

    footer.begin_object().member("type", "deletion-vector-v1");
    footer.key("fields").begin_array().number(reserved::position().id).end_array();
    footer.member("snapshot-id", -1).member("sequence-number", -1);
    footer.member("offset", blob.offset).member("length", blob.size_bytes);
    footer.key("properties").begin_object().member("referenced-data-file", vector.data_file);
    footer.member("cardinality", cat(vector.positions.size())).end_object().end_object();
  }
  footer.end_array().key("properties").begin_object().member("created-by", cat("Calve ", version()));
  const std::string payload = footer.end_object().end_object().finish();

  file.bytes += cat(file_magic, payload);
  append_little_endian<std::int32_t>(file.bytes, payload.size());
  append_little_endian<std::uint32_t>(file.bytes, 0);  // No flag: the footer is not compressed.
  file.bytes += file_magic;
  return file;
}

Positions decode_vector(std::string_view blob) {
  if (blob.size() < 3 * word_bytes || load_big_endian(blob) != blob.size() - (2 * word_bytes)) {
    bad_input("the deletion vector is damaged: its length is not what the manifest says");
  }
  const std::string_view body = blob.substr(word_bytes, blob.size() - (2 * word_bytes));
  if (!body.starts_with(vector_magic)) bad_input("the deletion vector is damaged: its magic number is wrong");
  if (load_big_endian(blob.substr(blob.size() - word_bytes)) != crc32_of(body)) {
    bad_input("the deletion vector is damaged: its checksum is wrong");
  }
  return Positions::from_portable(body.substr(word_bytes));
}

}  // namespace calve::codec
