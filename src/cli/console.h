// What the program shows beside its results: progress, notices and warnings, all on standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "calve/common.h"
#include "cli/json.h"

namespace calve::cli {

/// Draws one line again and again, and only on a terminal.
void show_progress(const Progress& progress);
void clear_progress();
/// Clears the progress line first.
void show_message(std::string_view line);

enum class Level : std::uint8_t { info, warning, error };
/// Shows the message. After `log_as_json` it is an object, which also has the time and the `details`.
void log(Level level, std::string_view message, JsonObject details = {});
void log_as_json();

/// From here on SIGINT and SIGTERM only ask to stop; a second one ends the process.
void catch_stop_signals();
[[nodiscard]] bool stop_requested();

/// `1,234,567`
[[nodiscard]] std::string with_commas(std::int64_t number);
/// `1 file`, `2 files`
[[nodiscard]] std::string counted(std::int64_t number, std::string_view noun);
/// `fraction` of `width` cells filled.
[[nodiscard]] std::string bar(double fraction, int width);
[[nodiscard]] std::string padded(std::string_view text, std::size_t width);
/// Each on its own line, made safe for a terminal.
[[nodiscard]] std::string as_lines(const std::vector<std::string>& items);

}  // namespace calve::cli
