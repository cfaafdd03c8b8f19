// A folder for one test, and the message of the error that an action throws.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

#include "base/error.h"

namespace calve::test {

class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "calve-test-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) fail_errno("create", path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return cat(path_, '/', name); }

 private:
  std::string path_;
};

/// "no error" if it throws none.
inline std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace calve::test

/// Expects a `calve::Error` whose message contains `part`.
#define EXPECT_REFUSED(expression, part) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, ::calve::test::message_of([&] { (void)(expression); }))
