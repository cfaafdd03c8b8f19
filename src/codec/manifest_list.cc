#include "codec/manifest.h"
#include "codec/manifest_fields.h"

namespace calve::codec {
namespace {

using avro::Decoder;
using avro::Node;

PartitionSummary read_summary(Decoder& in, const Node& record) {
  PartitionSummary summary;
  read_fields(in, record, [&](int id, const Node& field) {
    if (id == 509 || id == 518) expect_kind(field, avro::Kind::boolean, avro::Kind::boolean);
    // clang-format off
    switch (id) {
      case 509: summary.contains_null = in.read_bool(); break;
      case 518: summary.contains_nan = in.read_bool(); break;
      case 510: summary.lower = read_text(in, field); break;
      case 511: summary.upper = read_text(in, field); break;
      default: avro::skip_present(in, field);
    }
    // clang-format on
  });
  return summary;
}

std::vector<PartitionSummary> read_summaries(Decoder& in, const Node& array) {
  std::vector<PartitionSummary> summaries;
  for (const int id : {509, 510, 511}) required_field(children_of(array, avro::Kind::array)[0], id);
  read_elements(in, array, [&](const Node& record) { summaries.push_back(read_summary(in, record)); });
  return summaries;
}

ManifestFile read_row(Decoder& in, const Node& record) {
  ManifestFile manifest{.sequence_number = 0, .min_sequence_number = 0};
  std::int64_t content = 0;
  read_fields(in, record, [&](int id, const Node& field) {
    // clang-format off
    switch (id) {
      case 500: manifest.path = read_text(in, field); break;
      case 501: manifest.size_bytes = read_number(in, field); break;
      case 502: manifest.spec_id = read_small_number(in, field); break;
      case 503: manifest.added_snapshot_id = read_number(in, field); break;
      case 504: manifest.added_files = read_number(in, field); break;
      case 505: manifest.existing_files = read_number(in, field); break;
      case 506: manifest.deleted_files = read_number(in, field); break;
      case 507: manifest.partitions = read_summaries(in, field); break;
      case 512: manifest.added_rows = read_number(in, field); break;
      case 513: manifest.existing_rows = read_number(in, field); break;
      case 514: manifest.deleted_rows = read_number(in, field); break;
      case 515: manifest.sequence_number = read_number(in, field); break;
      case 516: manifest.min_sequence_number = read_number(in, field); break;
      case 517: content = read_number(in, field); break;
      case 519: manifest.key_metadata = read_text(in, field); break;
      case 520: manifest.first_row_id = read_number(in, field); break;
      default: avro::skip_present(in, field);
    }
    // clang-format on
  });
  if (content != 0 && content != 1) bad_input("a manifest has the unknown content ", content);
  manifest.holds_deletes = content == 1;
  return manifest;
}

std::string list_schema(int version) {
  std::vector<Field> summary;
  add_field(summary, 509, "contains_null", TypeId::boolean, true);
  add_field(summary, 518, "contains_nan", TypeId::boolean);
  add_field(summary, 510, "lower_bound", TypeId::binary);
  add_field(summary, 511, "upper_bound", TypeId::binary);

  std::vector<Field> fields;
  add_field(fields, 500, "manifest_path", TypeId::string, true);
  add_field(fields, 501, "manifest_length", TypeId::int64, true);
  add_field(fields, 502, "partition_spec_id", TypeId::int32, true);
  if (version >= 2) {
    add_field(fields, 517, "content", TypeId::int32, true);
    add_field(fields, 515, "sequence_number", TypeId::int64, true);
    add_field(fields, 516, "min_sequence_number", TypeId::int64, true);
  }
  add_field(fields, 503, "added_snapshot_id", TypeId::int64, true);
  add_field(fields, 504, "added_files_count", TypeId::int32, version >= 2);
  add_field(fields, 505, "existing_files_count", TypeId::int32, version >= 2);
  add_field(fields, 506, "deleted_files_count", TypeId::int32, version >= 2);
  add_field(fields, 512, "added_rows_count", TypeId::int64, version >= 2);
  add_field(fields, 513, "existing_rows_count", TypeId::int64, version >= 2);
  add_field(fields, 514, "deleted_rows_count", TypeId::int64, version >= 2);
  add_field(fields, 507, "partitions", list_of(508, struct_type(std::move(summary))));
  add_field(fields, 519, "key_metadata", TypeId::binary);
  if (version >= 3) add_field(fields, 520, "first_row_id", TypeId::int64);
  return avro::schema_json("manifest_file", fields);
}

void write_summaries(std::string& out, const std::vector<PartitionSummary>& summaries) {
  if (!summaries.empty()) avro::write_long(out, std::ssize(summaries));
  for (const PartitionSummary& summary : summaries) {
    out += static_cast<char>(summary.contains_null);
    if (avro::write_presence(out, summary.contains_nan.has_value())) {
      out += static_cast<char>(*summary.contains_nan);
    }
    write_optional(out, summary.lower);
    write_optional(out, summary.upper);
  }
  avro::write_long(out, 0);
}

void write_row(std::string& out, const ManifestFile& manifest, int version) {
  const auto write_required = [&](std::optional<std::int64_t> number, std::string_view what) {
    if (!number)
      fail("manifest ", quote(manifest.path), " has no ", what, ", which version ", version, " needs");
    avro::write_long(out, *number);
  };
  avro::write_bytes(out, manifest.path);
  avro::write_long(out, manifest.size_bytes);
  avro::write_long(out, manifest.spec_id);
  if (version >= 2) {
    avro::write_long(out, manifest.holds_deletes ? 1 : 0);
    write_required(manifest.sequence_number, "sequence number");
    write_required(manifest.min_sequence_number, "least sequence number");
  } else if (manifest.holds_deletes) {
    fail("format version 1 cannot list the delete manifest ", quote(manifest.path));
  }
  avro::write_long(out, manifest.added_snapshot_id);
  for (const auto& count : {manifest.added_files, manifest.existing_files, manifest.deleted_files,
                            manifest.added_rows, manifest.existing_rows, manifest.deleted_rows}) {
    version >= 2 ? write_required(count, "counts of files and rows") : write_optional(out, count);
  }
  if (avro::write_presence(out, manifest.partitions.has_value())) write_summaries(out, *manifest.partitions);
  write_optional(out, manifest.key_metadata);
  if (version >= 3 && avro::write_presence(out, !manifest.holds_deletes)) {
    write_required(manifest.first_row_id, "first row id");
  }
}

}  // namespace

void add_field(std::vector<Field>& fields, int id, const char* name, Type type, bool required) {
  fields.push_back({.id = id, .name = name, .type = std::move(type), .required = required});
}

void add_field(std::vector<Field>& fields, int id, const char* name, TypeId type, bool required) {
  add_field(fields, id, name, primitive(type), required);
}

Type list_of(int element_id, Type element) {
  Type list = list_type(std::move(element), true);
  list.fields[0].id = element_id;
  return list;
}

std::vector<ManifestFile> decode_manifest_list(std::string_view bytes) {
  const avro::Container container = avro::index_container(bytes);
  for (const int id : {500, 501, 502}) required_field(container.schema, id);
  std::vector<ManifestFile> manifests;
  avro::read_records(container, bytes,
                     [&](Decoder& in) { manifests.push_back(read_row(in, container.schema)); });
  return manifests;
}

std::string encode_manifest_list(std::span<const ManifestFile> manifests, const TableMetadata& table,
                                 const Snapshot& snapshot) {
  const int version = table.format_version;
  Properties header{{"format-version", cat(version)},
                    {"snapshot-id", cat(snapshot.id)},
                    {"parent-snapshot-id", snapshot.parent_id ? cat(*snapshot.parent_id) : "null"}};
  if (version >= 2) header["sequence-number"] = cat(snapshot.sequence_number);
  if (snapshot.first_row_id) header["first-row-id"] = cat(*snapshot.first_row_id);
  avro::ContainerWriter writer(list_schema(version), std::move(header),
                               avro::block_codec(table.properties, "write.manifest"));
  for (const ManifestFile& manifest : manifests) {
    write_row(writer.record(), manifest, version);
    writer.end_record();
  }
  return writer.finish();
}

}  // namespace calve::codec
