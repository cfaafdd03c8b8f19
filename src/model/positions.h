// A set of row positions in one data file.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace calve {

/// A value, held as a 64-bit Roaring bitmap.
class Positions {
 public:
  Positions();
  Positions(const Positions& other);
  Positions(Positions&& other) noexcept;
  Positions& operator=(Positions other) noexcept;
  ~Positions();

  void add(std::int64_t position);
  void add(std::span<const std::int64_t> positions);
  void add_all(const Positions& other);
  void remove_all(const Positions& other);

  [[nodiscard]] bool contains(std::int64_t position) const;
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] bool empty() const;
  /// Ascending, from `begin` up to but not including `end`.
  [[nodiscard]] std::vector<std::int64_t> to_vector(std::int64_t begin = 0,
                                                    std::int64_t end = INT64_MAX) const;

  /// Roaring's portable 64-bit format. Parsing throws on damage.
  [[nodiscard]] std::string to_portable() const;
  [[nodiscard]] static Positions from_portable(std::string_view bytes);

 private:
  struct Bitmap;
  std::unique_ptr<Bitmap> bitmap_;  ///< Null stands for empty.
};

}  // namespace calve
