#include "codec/name_mapping.h"

#include "base/error.h"
#include "codec/json.h"

namespace calve::codec {
namespace {

NameMapping read_mapping(const std::vector<Json>& fields) {
  NameMapping mapping;
  for (const Json& json : fields) {
    MappedField field{.id = json.find_int("field-id"), .fields = read_mapping(json.items_of("fields"))};
    for (const Json& name : json.items_of("names")) field.names.emplace_back(name.as_text());
    mapping.push_back(std::move(field));
  }
  return mapping;
}

void write_mapping(JsonWriter& out, const NameMapping& mapping) {
  out.begin_array();
  for (const MappedField& field : mapping) {
    out.begin_object().member("field-id", field.id).key("names").begin_array();
    for (const std::string& name : field.names) out.text(name);
    out.end_array();
    if (!field.fields.empty()) write_mapping(out.key("fields"), field.fields);
    out.end_object();
  }
  out.end_array();
}

}  // namespace

NameMapping decode_name_mapping(std::string_view json) {
  try {
    return read_mapping(JsonDocument(json).root().items());
  } catch (const Error& error) {
    bad_input("table property ", quote(name_mapping_property), ": ", error.what());
  }
}

std::string encode_name_mapping(const NameMapping& mapping) {
  JsonWriter out;
  write_mapping(out, mapping);
  return out.finish();
}

}  // namespace calve::codec
