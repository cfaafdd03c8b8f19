// Calve tells zstd where a page's matches are, and zstd does not check them.

#include <gtest/gtest.h>

#include <random>

#include "base/bytes.h"
#include "base/compression.h"
#include "formats/parquet/write/compression.h"

namespace calve::formats::parquet_write {
namespace {

/// No page is too large for it, so none is searched instead.
Stride forced_stride(std::size_t bytes) { return {.bytes = bytes, .searched_ratio = 2}; }

/// Hexadecimal ids, each after its length.
std::string page_of_ids(int seed) {
  std::mt19937_64 random(seed);
  std::string page = "levels";
  for (int row = 0; row < 20'000; ++row) {
    append_little_endian(page, std::int32_t{32});
    for (int i = 0; i < 32; ++i) page += "0123456789abcdef"[random() % 16];
  }
  return page;
}

TEST(PageCompression, AStrideGivesAnyBytesBack) {
  for (int round = 0; round < 150; ++round) {
    std::mt19937_64 random(round);
    const std::size_t stride = 1 + (random() % (round % 2 == 0 ? 12 : 128));
    const std::size_t shared = random() % (stride + 1);
    const std::size_t phase = random() % stride;
    const std::size_t kinds = std::size_t{1} << (random() % 9);
    std::string page((16 << 10) + (random() % 140'000), '\0');
    const std::size_t noisy_bytes = round % 3 == 0 ? random() % page.size() : 0;
    for (std::size_t i = 0; i < page.size(); ++i) {
      const std::size_t place = (i + phase) % stride;
      const bool is_shared = place < shared && i >= noisy_bytes && random() % 5000 != 0;
      page[i] = static_cast<char>(is_shared ? place : random() % kinds);
    }
    const std::string_view frame = compress_page({}, page, forced_stride(stride));
    ASSERT_TRUE(decompress(Compression::zstd, frame, page.size()) == page) << "in round " << round;
  }
}

TEST(PageCompression, RandomIdsTakeAStrideAndNoMoreSpace) {
  const std::string first = page_of_ids(1);
  const Stride stride = choose_stride({}, first, 36, compress_page({}, first).size());
  ASSERT_EQ(stride.bytes, 36U);
  const std::string next = page_of_ids(2);
  const std::size_t searched_bytes = compress_page({}, next).size();
  EXPECT_LT(compress_page({}, next, stride).size(), searched_bytes);
}

TEST(PageCompression, RepeatedValuesAreSearched) {
  const std::string ids = page_of_ids(1);
  std::string repeated;
  while (repeated.size() < ids.size()) repeated += ids.substr(6, 36 * 1000);
  const std::string searched(compress_page({}, repeated));
  EXPECT_EQ(choose_stride({}, repeated, 36, searched.size()).bytes, 0U);
  EXPECT_TRUE(compress_page({}, repeated, {.bytes = 36, .searched_ratio = 0.2}) == searched);
}

TEST(PageCompression, AnotherLevelOrCodecTakesNoStride) {
  const std::string ids = page_of_ids(1);
  EXPECT_EQ(choose_stride({.level = 3}, ids, 36, ids.size()).bytes, 0U);
  EXPECT_EQ(choose_stride({.codec = Codec::snappy}, ids, 36, ids.size()).bytes, 0U);
}

}  // namespace
}  // namespace calve::formats::parquet_write
