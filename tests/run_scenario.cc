// Runs one text scenario: shell commands, each followed by what it must print.
//
//   Lines that are not indented are comments.
//   each V: 1 2 3                  runs the scenario once for each value, in $V; several lines multiply
//   needs CALVE_CORPUS             skips the scenario if that variable is not set
//     $ calve scan db.t --count    a command; all of them run in one bash, in an empty folder
//     > more                       continues the command
//     12                           its standard output and error; `*` stands for any text in a line
//     ...                          any number of lines
//     [2]                          its exit code, if not 0
//
// An empty line of output is written as two spaces and a dot. In the output the folder is spelt `$PWD`.
// `$HERE` is the scenario's own folder. With `--show`, it prints what the commands gave.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

constexpr int skipped_exit_code = 77;
constexpr std::string_view end_marker = "\x1e";

struct Step {
  int line = 0;
  std::string command;
  Lines expected;
};

struct Scenario {
  std::vector<Step> steps;
  Lines settings{""};  ///< One run for each: shell assignments.
  Lines needs;
};

Lines multiply(const Lines& settings, const std::string& each) {
  std::istringstream words(each);
  std::string name;
  words >> name;
  name.pop_back();
  Lines product;
  for (std::string value; words >> value;) {
    for (std::string setting : settings) {
      product.push_back(setting.append(name).append("='").append(value).append("' "));
    }
  }
  return product;
}

Scenario parse(const fs::path& path) {
  Scenario scenario;
  std::ifstream in(path);
  int number = 0;
  for (std::string line; std::getline(in, line);) {
    ++number;
    if (line.starts_with("each ")) {
      scenario.settings = multiply(scenario.settings, line.substr(5));
    } else if (line.starts_with("needs ")) {
      scenario.needs.push_back(line.substr(6));
    } else if (line.starts_with("  $ ")) {
      scenario.steps.push_back({.line = number, .command = line.substr(4)});
    } else if (line.starts_with("  ") && !scenario.steps.empty()) {
      Step& step = scenario.steps.back();
      if (step.expected.empty() && (line == "  >" || line.starts_with("  > "))) {
        step.command.append("\n").append(line, std::min<std::size_t>(4, line.size()));
      } else {
        step.expected.push_back(line.substr(2));
      }
    }
  }
  return scenario;
}

bool line_matches(std::string_view pattern, std::string_view text) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t rest = star; rest <= text.size(); ++rest) {
    if (line_matches(pattern.substr(star + 1), text.substr(rest))) return true;
  }
  return false;
}

/// An exit code is only ever matched to the letter, so that no wildcard hides a failure.
bool is_exit_code(std::string_view line) {
  return line.size() > 2 && line.front() == '[' && line.find_first_not_of("0123456789", 1) == line.size() - 1;
}

bool lines_match(std::span<const std::string> patterns, std::span<const std::string> lines) {
  if (patterns.empty()) return lines.empty();
  const bool wild = !lines.empty() && !is_exit_code(lines.front());
  if (patterns.front() == "...") {
    return lines_match(patterns.subspan(1), lines) || (wild && lines_match(patterns, lines.subspan(1)));
  }
  return !lines.empty() &&
         (wild ? line_matches(patterns.front(), lines.front()) : patterns.front() == lines.front()) &&
         lines_match(patterns.subspan(1), lines.subspan(1));
}

/// What each step printed, up to the one at which the shell ended.
std::vector<Lines> execute(const Scenario& scenario, const std::string& setting, const fs::path& root) {
  const std::string folder = root / "work";
  fs::create_directories(folder);
  {
    std::ofstream script(root / "script");
    script << "cd '" << folder << "'\nset -o pipefail\nexport " << setting << "LC_ALL=C.UTF-8\n";
    for (const Step& step : scenario.steps) script << step.command << "\necho \"" << end_marker << "$?\"\n";
  }
  const std::string command = "cd '" + root.string() + "' && bash script >output 2>&1 </dev/null";
  // NOLINTNEXTLINE(bugprone-command-processor): running shell text is this program's job.
  if (std::system(command.c_str()) != 0) std::cout << "the shell failed\n";

  std::vector<Lines> outputs(1);
  std::ifstream in(root / "output");
  for (std::string line; std::getline(in, line);) {
    for (std::size_t at = 0; (at = line.find(folder)) != std::string::npos;)
      line.replace(at, folder.size(), "$PWD");
    const std::size_t end = line.find(end_marker);
    if (end != 0) outputs.back().push_back(line.empty() ? "." : line.substr(0, end));
    if (end == std::string::npos) continue;
    if (line.substr(end + 1) != "0") outputs.back().push_back("[" + line.substr(end + 1) + "]");
    outputs.emplace_back();
  }
  return outputs;
}

void print(std::string_view prefix, const Lines& lines) {
  for (const std::string& line : lines) std::cout << prefix << line << '\n';
}

bool passes(const Scenario& scenario, const fs::path& path, const std::string& setting, bool show) {
  std::string root = fs::canonical(fs::temp_directory_path()) / "calve-scenario-XXXXXX";
  if (mkdtemp(root.data()) == nullptr) return false;
  const std::vector<Lines> outputs = execute(scenario, setting, root);
  fs::permissions(root, fs::perms::owner_all);
  fs::remove_all(root);

  bool passed = !scenario.steps.empty();
  for (std::size_t index = 0; index < scenario.steps.size() && index < outputs.size(); ++index) {
    const Step& step = scenario.steps[index];
    const bool finished = index + 1 < outputs.size();
    const bool right = finished && lines_match(step.expected, outputs[index]);
    passed = passed && right;
    if (right && !show) continue;
    std::cout << path.string() << ':' << step.line << ": " << setting << "$ " << step.command << '\n';
    if (!right) print("- ", step.expected);
    print(right ? "  " : "+ ", outputs[index]);
  }
  return passed;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) {
    std::cerr << "usage: run_scenario FILE [--show]\n";
    return 2;
  }
  const fs::path path = arguments[1];
  const Scenario scenario = parse(path);
  for (const std::string& name : scenario.needs) {
    if (std::getenv(name.c_str()) != nullptr) continue;
    std::cout << "skipped: " << name << " is not set\n";
    return skipped_exit_code;
  }
  const std::string programs = fs::canonical("/proc/self/exe").parent_path();
  const char* inherited = std::getenv("PATH");
  setenv("PATH", (programs + ":" + (inherited != nullptr ? inherited : "")).c_str(), 1);
  setenv("HERE", fs::absolute(path).parent_path().c_str(), 1);
  for (const std::string& setting : scenario.settings) {
    if (!passes(scenario, path, setting, count > 2)) return 1;
  }
  std::cout << "passed: " << scenario.steps.size() * scenario.settings.size() << " commands\n";
}
