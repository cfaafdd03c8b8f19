// An edit as the body of the REST protocol's commit.
#pragma once

#include "codec/json.h"
#include "model/edit.h"

namespace calve::codec {

/// Writes the members `requirements` and `updates`. Throws `bad_input` if the edit does not fit `base`.
void write_edit_members(JsonWriter& out, const TableMetadata& base, const MetadataEdit& edit);

}  // namespace calve::codec
