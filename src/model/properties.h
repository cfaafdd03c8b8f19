// Typed access to table properties. A value of the wrong form throws `bad_input`, naming the key.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "calve/common.h"

namespace calve {

[[nodiscard]] std::optional<std::string> find_property(const Properties& properties, std::string_view key);
[[nodiscard]] std::string text_property(const Properties& properties, std::string_view key,
                                        std::string_view fallback);
/// Refuses a value under `least`.
[[nodiscard]] std::int64_t int_property(const Properties& properties, std::string_view key,
                                        std::int64_t fallback, std::int64_t least = 0);
[[nodiscard]] double double_property(const Properties& properties, std::string_view key, double fallback);
[[nodiscard]] bool bool_property(const Properties& properties, std::string_view key, bool fallback);
/// One of `choices`, in lower case; the first is the fallback.
[[nodiscard]] std::string choice_property(const Properties& properties, std::string_view key,
                                          const std::vector<std::string>& choices);

}  // namespace calve
