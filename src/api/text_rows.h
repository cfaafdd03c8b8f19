// Rows as text, in the spellings that Calve's input reads back.
#pragma once

#include <functional>
#include <string_view>

#include "table/scan.h"

namespace calve::api {

using TextSink = std::function<void(std::string_view)>;

void print_csv(table::ScanRows& rows, const TextSink& out);
/// One object on each line or, with `as_array`, one array of them.
void print_json(table::ScanRows& rows, bool as_array, const TextSink& out);
/// Aligned to the first thousand rows, so that it need not hold the others.
void print_table(table::ScanRows& rows, const TextSink& out);

}  // namespace calve::api
