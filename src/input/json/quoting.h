// Text as a JSON string, for the decoders that render values as JSON.
#pragma once

#include <string>
#include <string_view>

namespace calve::input {

/// With its quotes, and escaped as MySQL does it.
void append_json_string(std::string& out, std::string_view text);

}  // namespace calve::input
