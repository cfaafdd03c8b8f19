// The records of a block of CSV, as rows or as evidence of their types.
#pragma once

#include <memory>

#include "input/csv/layout.h"
#include "input/target.h"
#include "input/text/shape.h"
#include "input/text/text_format.h"

namespace calve::input {

[[nodiscard]] std::shared_ptr<TextFormat> csv_format(CsvLayout layout, Spelling spelling);

}  // namespace calve::input
