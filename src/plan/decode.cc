#include "plan/decode.h"

#include "base/error.h"
#include "codec/manifest.h"
#include "codec/manifest_sieve.h"
#include "model/pruning.h"

namespace calve::plan {
namespace {

template <typename Decode>
auto decode_file(const TableView& table, const std::string& path, const Decode& decode) {
  const std::string bytes = storage::read_file(*table.storage, path);
  try {
    return decode(bytes);
  } catch (const Error& error) {
    throw_error(error.code(), cat("cannot read ", printable(path), ": ", error.what()));
  }
}

}  // namespace

std::vector<ManifestFile> decode_list_file(const TableView& table, const std::string& path) {
  return decode_file(table, path, codec::decode_manifest_list);
}

std::vector<ManifestEntry> decode_manifest_file(const TableView& table, const ManifestFile& manifest) {
  return decode_file(table, manifest.path, [&](std::string_view bytes) {
    return codec::decode_manifest(bytes, manifest, *table.metadata);
  });
}

std::vector<ContentFile> sift_manifest_file(const TableView& table, const ManifestFile& manifest,
                                            const Expr& filter, ThreadPool& pool) {
  const codec::Sieve sieve{referenced_fields(filter), [&](const ContentFile& file) {
                             return might_match(filter, *table.metadata, file);
                           }};
  return decode_file(table, manifest.path, [&](std::string_view bytes) {
    return codec::sift_manifest(bytes, manifest, *table.metadata, sieve, pool);
  });
}

}  // namespace calve::plan
