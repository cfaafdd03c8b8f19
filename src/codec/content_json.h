// The files that a worker wrote, as JSON text for the process that commits them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/content_file.h"

namespace calve::codec {

/// Lossless, and needs no schema. The text carries a version number.
[[nodiscard]] std::string encode_files(std::span<const ContentFile> files);
[[nodiscard]] std::vector<ContentFile> decode_files(std::string_view json);

}  // namespace calve::codec
