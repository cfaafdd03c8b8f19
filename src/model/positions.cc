#include "model/positions.h"

#include <roaring/roaring64.h>

#include "base/error.h"

namespace calve {

using namespace roaring::api;

struct Positions::Bitmap {
  explicit Bitmap(roaring64_bitmap_t* owned = roaring64_bitmap_create())
      : bits(owned, roaring64_bitmap_free) {
    if (!bits) throw std::bad_alloc();
  }
  std::unique_ptr<roaring64_bitmap_t, decltype(&roaring64_bitmap_free)> bits;
};

Positions::Positions() = default;
Positions::Positions(const Positions& other) { add_all(other); }
Positions::Positions(Positions&& other) noexcept = default;
Positions::~Positions() = default;

Positions& Positions::operator=(Positions other) noexcept {
  bitmap_.swap(other.bitmap_);
  return *this;
}

void Positions::add(std::int64_t position) { add(std::span(&position, 1)); }

void Positions::add(std::span<const std::int64_t> positions) {
  if (!bitmap_) bitmap_ = std::make_unique<Bitmap>();
  roaring64_bitmap_add_many(bitmap_->bits.get(), positions.size(),
                            reinterpret_cast<const std::uint64_t*>(positions.data()));
}

void Positions::add_all(const Positions& other) {
  if (!other.bitmap_) return;
  if (bitmap_) {
    roaring64_bitmap_or_inplace(bitmap_->bits.get(), other.bitmap_->bits.get());
  } else {
    bitmap_ = std::make_unique<Bitmap>(roaring64_bitmap_copy(other.bitmap_->bits.get()));
  }
}

void Positions::remove_all(const Positions& other) {
  if (bitmap_ && other.bitmap_)
    roaring64_bitmap_andnot_inplace(bitmap_->bits.get(), other.bitmap_->bits.get());
}

bool Positions::contains(std::int64_t position) const {
  return bitmap_ && roaring64_bitmap_contains(bitmap_->bits.get(), position);
}

std::int64_t Positions::size() const {
  return bitmap_ ? static_cast<std::int64_t>(roaring64_bitmap_get_cardinality(bitmap_->bits.get())) : 0;
}

bool Positions::empty() const { return !bitmap_ || roaring64_bitmap_is_empty(bitmap_->bits.get()); }

std::vector<std::int64_t> Positions::to_vector(std::int64_t begin, std::int64_t end) const {
  if (!bitmap_ || begin >= end) return {};
  std::vector<std::int64_t> positions(roaring64_bitmap_range_cardinality(bitmap_->bits.get(), begin, end));
  if (positions.empty()) return positions;
  const std::unique_ptr<roaring64_iterator_t, decltype(&roaring64_iterator_free)> cursor(
      roaring64_iterator_create(bitmap_->bits.get()), roaring64_iterator_free);
  roaring64_iterator_move_equalorlarger(cursor.get(), begin);
  roaring64_iterator_read(cursor.get(), reinterpret_cast<std::uint64_t*>(positions.data()), positions.size());
  return positions;
}

std::string Positions::to_portable() const {
  const Bitmap packed = bitmap_ ? Bitmap(roaring64_bitmap_copy(bitmap_->bits.get())) : Bitmap();
  roaring64_bitmap_run_optimize(packed.bits.get());
  std::string bytes(roaring64_bitmap_portable_size_in_bytes(packed.bits.get()), '\0');
  roaring64_bitmap_portable_serialize(packed.bits.get(), bytes.data());
  return bytes;
}

Positions Positions::from_portable(std::string_view bytes) {
  roaring64_bitmap_t* bits = roaring64_bitmap_portable_deserialize_safe(bytes.data(), bytes.size());
  if (bits == nullptr) bad_input("a deletion vector's bitmap is damaged");
  Positions positions;
  positions.bitmap_ = std::make_unique<Bitmap>(bits);
  const char* reason = "";
  if (!roaring64_bitmap_internal_validate(bits, &reason))
    bad_input("a deletion vector's bitmap is damaged: ", reason);
  return positions;
}

}  // namespace calve
