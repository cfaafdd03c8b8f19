#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <mutex>

#include "calve/units.h"

namespace calve::cli {
namespace {

using Clock = std::chrono::steady_clock;

const Clock::time_point started = Clock::now();
std::mutex screen;
Clock::time_point drawn_at = started;
bool progress_shown = false;
std::atomic<bool> stop_signalled = false;
std::atomic<bool> logs_json = false;

void erase_progress() {
  if (progress_shown) std::fputs("\r\033[K", stderr);
  progress_shown = false;
}

}  // namespace

void show_progress(const Progress& progress) {
  static const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal || logs_json) return;
  const std::scoped_lock lock(screen);
  const Clock::time_point now = Clock::now();
  if (now - drawn_at < std::chrono::milliseconds(100)) return;
  drawn_at = now;
  std::string line;
  if (progress.total_bytes > 0) {
    const double done =
        std::min(1.0, static_cast<double>(progress.bytes) / static_cast<double>(progress.total_bytes));
    line = bar(done, 24) + " " + std::to_string(std::lround(done * 100)) + "%  ";
  }
  const double seconds = std::chrono::duration<double>(now - started).count();
  line += counted(progress.rows, "row") + "  " +
          with_commas(std::llround(static_cast<double>(progress.rows) / seconds)) + " rows/s";
  std::fputs(("\r" + line + "\033[K").c_str(), stderr);
  progress_shown = true;
}

void clear_progress() {
  const std::scoped_lock lock(screen);
  erase_progress();
}

void show_message(std::string_view line) {
  const std::scoped_lock lock(screen);
  erase_progress();
  std::fputs((std::string(line) + "\n").c_str(), stderr);
}

void log(Level level, std::string_view message, JsonObject details) {
  constexpr std::array<const char*, 3> names{"info", "warning", "error"};
  const std::string name = names.at(static_cast<std::size_t>(level));
  if (!logs_json) return show_message((level == Level::info ? "" : name + ": ") + std::string(message));
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const std::string time = format_time_ms(std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
  show_message(details.text("time", time).text("level", name).text("message", message).dump());
}

void log_as_json() { logs_json = true; }

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_signalled = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool stop_requested() { return stop_signalled; }

std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string counted(std::int64_t number, std::string_view noun) {
  return with_commas(number).append(" ").append(noun).append(number == 1 ? "" : "s");
}

std::string bar(double fraction, int width) {
  std::string cells;
  for (int cell = 0; cell < width; ++cell) cells += cell < fraction * width ? "█" : "·";
  return cells;
}

std::string padded(std::string_view text, std::size_t width) {
  const auto characters =
      static_cast<std::size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; }));
  return std::string(text).append(width - std::min(width, characters), ' ');
}

std::string as_lines(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(for_terminal(item)).append("\n");
  return text;
}

}  // namespace calve::cli
