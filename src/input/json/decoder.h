// The records of a block of JSON, as rows or as evidence of their types.
#pragma once

#include <memory>
#include <string>

#include "input/json/framing.h"
#include "input/text/text_format.h"

namespace calve::input {

/// With `is_debezium`, each record is an envelope around a row. `name` is for messages.
[[nodiscard]] std::shared_ptr<TextFormat> json_format(JsonFraming framing, bool is_debezium,
                                                      Spelling spelling, std::string name);

}  // namespace calve::input
