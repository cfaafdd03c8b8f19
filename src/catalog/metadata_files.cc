#include "catalog/metadata_files.h"

#include <algorithm>
#include <set>

#include "base/compression.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "codec/metadata_json.h"
#include "model/properties.h"
#include "storage/location.h"

namespace calve::catalog {
namespace {

constexpr std::string_view plain_suffix = ".metadata.json";
constexpr std::string_view gzip_suffix = ".gz.metadata.json";
constexpr std::string_view old_gzip_suffix = ".metadata.json.gz";

std::optional<std::string_view> without_suffix(std::string_view path) {
  const std::string_view name = storage::file_name(path);
  for (const std::string_view suffix : {gzip_suffix, plain_suffix, old_gzip_suffix}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return std::nullopt;
}

std::optional<std::int64_t> parse_version(std::string_view digits) {
  constexpr std::size_t max_digits = 18;
  if (digits.size() > max_digits || digits.find_first_not_of("0123456789") != std::string_view::npos)
    return {};
  return parse_int(digits);
}

bool deletes_old_metadata(const TableMetadata& table) {
  return bool_property(table.properties, "write.metadata.delete-after-commit.enabled", false);
}

struct Candidate {
  std::int64_t version = 0;
  storage::FileInfo file;
};

std::vector<Candidate> metadata_files_in(storage::Storage& storage, std::string_view folder) {
  std::vector<Candidate> files;
  for (storage::FileInfo& file : storage.list(folder, false)) {
    const auto version = hadoop_version(file.path).or_else([&] { return counted_version(file.path); });
    if (version) files.push_back({*version, std::move(file)});
  }
  std::ranges::stable_sort(files, {}, &Candidate::version);
  return files;
}

}  // namespace

LoadedTable read_table(storage::StoragePtr storage, std::string metadata_location) {
  const std::string bytes = storage::read_file(*storage, metadata_location);
  try {
    auto metadata = std::make_shared<const TableMetadata>(codec::decode_metadata(bytes));
    return {std::move(metadata), std::move(metadata_location), std::move(storage)};
  } catch (const Error& error) {
    throw_error(error.code(),
                cat("cannot use the table metadata in ", quote(metadata_location), ": ", error.what()));
  }
}

LoadedTable staged_table(storage::StoragePtr storage, const NewTable& table) {
  LoadedTable staged{.metadata = std::make_shared<const TableMetadata>(), .storage = std::move(storage)};
  staged.metadata = next_metadata(staged, {.updates = creation_updates(table, random_uuid())});
  return staged;
}

std::string_view metadata_suffix(const TableMetadata& table) {
  const std::string codec =
      choice_property(table.properties, "write.metadata.compression-codec", {"none", "gzip"});
  return codec == "gzip" ? gzip_suffix : plain_suffix;
}

std::string metadata_bytes(const TableMetadata& table, std::string_view path) {
  std::string json = codec::encode_metadata(table);
  return path.ends_with(gzip_suffix) ? compress(Compression::gzip, json, 1) : json;
}

std::optional<std::int64_t> hadoop_version(std::string_view path) {
  const std::optional<std::string_view> stem = without_suffix(path);
  return stem && stem->starts_with('v') ? parse_version(stem->substr(1)) : std::nullopt;
}

std::optional<std::int64_t> counted_version(std::string_view path) {
  const std::optional<std::string_view> stem = without_suffix(path);
  return stem && stem->contains('-') ? parse_version(stem->substr(0, stem->find('-'))) : std::nullopt;
}

MetadataPtr next_metadata(const LoadedTable& base, const MetadataEdit& edit) {
  auto next = std::make_shared<const TableMetadata>(
      apply(*base.metadata, edit.updates, now_ms(), base.metadata_location));
  std::ignore = metadata_suffix(*next);
  std::ignore = deletes_old_metadata(*next);
  return next;
}

std::vector<std::string> obsolete_metadata(const TableMetadata& base, const TableMetadata& next) {
  if (!deletes_old_metadata(next)) return {};
  std::set<std::string_view> kept;
  for (const MetadataLogEntry& entry : next.metadata_log) kept.insert(entry.path);
  std::vector<std::string> paths;
  for (const MetadataLogEntry& entry : base.metadata_log) {
    if (!kept.contains(entry.path) && without_suffix(entry.path)) paths.push_back(entry.path);
  }
  return paths;
}

LoadedTable load_from_path(storage::StoragePtr storage, std::string_view path) {
  const std::string location = storage::absolute_location(path);
  const std::optional<storage::FileInfo> info = storage->stat(location);
  if (info && !info->is_folder) return read_table(std::move(storage), location);

  std::vector<Candidate> files = metadata_files_in(*storage, storage::join_path(location, "metadata"));
  if (files.empty()) files = metadata_files_in(*storage, location);
  if (files.empty()) bad_input("there is no table metadata in ", quote(path));
  const Candidate& highest = files.back();
  const auto refuse = [&](const Candidate& other) {
    bad_input("only the catalog knows whether ", quote(storage::file_name(highest.file.path)), " or ",
              quote(storage::file_name(other.file.path)), " is the current metadata in ", quote(path),
              "; name the table or the metadata file");
  };
  if (files.size() > 1 && files[files.size() - 2].version == highest.version) refuse(files[files.size() - 2]);
  LoadedTable table = read_table(storage, highest.file.path);
  // A table that was dropped and created again starts counting anew in the same folder.
  const Candidate& latest =
      *std::ranges::max_element(files, {}, [](const auto& c) { return c.file.modified_ms; });
  const bool has_repeats = std::ranges::adjacent_find(files, {}, &Candidate::version) != files.end();
  if (has_repeats && read_table(storage, latest.file.path).metadata->uuid != table.metadata->uuid)
    refuse(latest);
  return table;
}

}  // namespace calve::catalog
