// Metadata that other engines wrote.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "codec/json.h"
#include "codec/manifest.h"
#include "codec/metadata_json.h"

namespace calve::codec {
namespace {

std::string content_of(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

/// Whether every value of `part` is in `whole`, at the same place.
bool includes(const Json& whole, const Json& part) {
  if (part.is_object()) {
    return std::ranges::all_of(part.members(), [&](const Json& member) {
      const std::optional<Json> kept = whole.find(member.key());
      // Defaults have several spellings, and are compared as values.
      if (member.key().ends_with("-default")) return kept.has_value();
      return kept ? includes(*kept, member) : member.is_null() || member.dump() == "[]";
    });
  }
  return part.is_array() ? std::ranges::equal(whole.items(), part.items(), includes)
                         : whole.dump() == part.dump();
}

void check_manifests(const TableMetadata& table, const std::filesystem::path& folder) {
  const auto read = [&](const std::string& path) {
    return content_of(folder / std::filesystem::path(path).filename());
  };
  const std::vector<ManifestFile> list = decode_manifest_list(read(table.head()->manifest_list));
  EXPECT_EQ(decode_manifest_list(encode_manifest_list(list, table, *table.head())), list);
  for (ManifestFile manifest : list) {
    const std::vector<ManifestEntry> entries = decode_manifest(read(manifest.path), manifest, table);
    if (entries.empty()) continue;
    const auto [bytes, ours] = encode_manifest(entries, table, manifest.added_snapshot_id);
    EXPECT_EQ(std::tie(ours.added_files, ours.existing_rows, ours.deleted_rows),
              std::tie(manifest.added_files, manifest.existing_rows, manifest.deleted_rows));
    for (std::size_t i = 0; i < ours.partitions->size(); ++i) {
      EXPECT_EQ(ours.partitions->at(i).lower, manifest.partitions->at(i).lower);
      EXPECT_EQ(ours.partitions->at(i).upper, manifest.partitions->at(i).upper);
    }
    manifest.size_bytes = ours.size_bytes;
    EXPECT_TRUE(std::ranges::equal(decode_manifest(bytes, manifest, table), entries, {}, &ManifestEntry::file,
                                   &ManifestEntry::file));
  }
}

TEST(Corpus, MetadataAndManifestsSurviveBeingRewritten) {
  const char* corpus = std::getenv("CALVE_CORPUS");
  if (corpus == nullptr) GTEST_SKIP() << "CALVE_CORPUS is not set";
  const std::filesystem::path tables = std::filesystem::path(corpus) / "tables";
  const JsonDocument index(content_of(tables / "tables.json"));
  ASSERT_FALSE(index.root().items().empty());
  for (const Json& entry : index.root().items()) {
    const std::filesystem::path file = tables / entry.at("name").as_text() / entry.at("metadata").as_text();
    SCOPED_TRACE(file.string());
    const std::string theirs = content_of(file);
    const TableMetadata table = decode_metadata(theirs);
    const std::string ours = encode_metadata(table);
    EXPECT_TRUE(includes(JsonDocument(ours).root(), JsonDocument(theirs).root())) << ours;
    EXPECT_TRUE(decode_metadata(ours).schemas == table.schemas);
    check_manifests(table, file.parent_path());
  }
}

}  // namespace
}  // namespace calve::codec
