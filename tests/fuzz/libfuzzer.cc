// `fuzz --target=NAME FOLDER`, with libFuzzer's own flags. The target's seeds are put into the folder first.
// Without a target, it lists them.

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>

#include "base/error.h"
#include "fuzz/targets.h"

namespace {
calve::fuzz::Target chosen;
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** values) {
  const std::span<char*> arguments(*values, *count);
  for (const calve::fuzz::Target& target : calve::fuzz::all_targets()) {
    if (arguments.size() == 1) std::puts(target.name.c_str());
    if (arguments.size() > 2 && arguments[1] == "--target=" + target.name) chosen = target;
  }
  if (!chosen.parse) std::exit(arguments.size() == 1 ? 0 : 2);
  if (!std::filesystem::is_directory(arguments[2])) return 0;
  for (std::size_t i = 0; i < chosen.seeds.size(); ++i)
    std::ofstream(calve::cat(arguments[2], "/seed-", i), std::ios::binary) << chosen.seeds[i];
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    chosen.parse({reinterpret_cast<const char*>(bytes), size});
  } catch (const calve::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
