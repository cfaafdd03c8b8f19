#include <gtest/gtest.h>

#include "base/error.h"
#include "base/hash.h"
#include "source/files/position.h"
#include "support/scratch.h"

namespace calve::source::files {
namespace {

FilePosition example() {
  return {.cursor = {.files = 7, .events = 1'000'000},
          .files = {{"day=2/b.jsonl", 3, 5'000'000'000, 1'767'225'600'000, 0xffffffff, true},
                    {"day=2/\xff a", 4, 1, 0, 0},
                    {"d", 7, 20, -5, 12345}},
          .last_event = {{1, 65535}, {12, 0}}};
}

TEST(FilePosition, ComesBackAsItWas) {
  EXPECT_EQ(decode_file_position(encode(example())), example());
  EXPECT_EQ(decode_file_position(encode(FilePosition{})), FilePosition{});
  EXPECT_EQ(decode_file_cursor(encode(example().cursor)), example().cursor);
}

TEST(FilePosition, KnowsALargeFileByTheSampledFingerprintOfTheFirstRelease) {
  const test::Scratch scratch;
  const storage::StoragePtr storage = storage::open_storage();
  const std::string path = scratch.path() + "/large";
  std::string bytes(1 << 20, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  storage::write_file(*storage, path, bytes);
  ReadFile read{.size_bytes = std::ssize(bytes), .modified_ms = 1, .fingerprint = 0x90950b57};
  EXPECT_TRUE(is_same_file(*storage, read, *storage->stat(path)));
  ++read.fingerprint;
  EXPECT_FALSE(is_same_file(*storage, read, *storage->stat(path)));
}

TEST(FilePosition, ReadsWhatVersionOneWrote) {
  const std::string state =
      "files:1:KLUv/SBMYQIADoCJegQC/v8HGAAGABpkYXk9Mi9iLmpzb25sDAb/IGECAAYCBoDIr6Al/cev"
      "oCUmgKDV7e5m/5/V7e5mCQIAAP////8AAAAAOTAAALhyjjM=";
  EXPECT_EQ(decode_file_position(state), example());
  EXPECT_EQ(decode_file_cursor("files:1:7:1000000"), example().cursor);
}

TEST(FilePosition, ReadsWhatVersionTwoWrote) {
  FilePosition position = example();
  position.order = 4'000'000'000;
  const std::string state =
      "files:2:KLUv/SBQgQIADoCJegQC/v8HGAAGABpkYXk9Mi9iLmpzb25sDAb/IGECAAYCBoDIr6Al/cev"
      "oCUmgKDV7e5m/5/V7e5mCQIAAP////8AAAAAOTAAAAAoa+69+Cjv";
  EXPECT_EQ(decode_file_position(state), position);
  EXPECT_EQ(decode_file_position(encode(position)), position);
  const std::string cursor = "files:2:7:1000000:4000000000";
  EXPECT_EQ(encode(position.cursor, position.order), cursor);
  EXPECT_EQ(decode_file_cursor(cursor), position.cursor);
  EXPECT_EQ(decode_file_order(cursor), position.order);
  EXPECT_EQ(order_hash(7, "a/b.csv"), 3273246828U);
}

TEST(FilePosition, RefusesDamageAndOtherVersions) {
  const std::string state = encode(example());
  for (std::size_t i = 0; i + 4 < state.size(); ++i) {
    std::string changed = state;
    changed[i] = changed[i] == 'A' ? 'B' : 'A';
    EXPECT_THROW(std::ignore = decode_file_position(changed), Error) << i;
    EXPECT_THROW(std::ignore = decode_file_position(state.substr(0, i)), Error) << i;
  }
  EXPECT_THROW(std::ignore = decode_file_cursor("files:3:7:0"), Error);
  EXPECT_THROW(std::ignore = decode_file_order("files:2:7:0:-1"), Error);
  EXPECT_THROW(std::ignore = decode_file_cursor("files:1:-7:0"), Error);
}

TEST(FilePosition, TakesAFewBytesForEachFile) {
  constexpr std::int64_t files = 10'000;
  FilePosition position{.cursor = {.files = files}};
  for (std::int64_t i = 0; i < files; ++i) {
    const auto noise = static_cast<std::uint32_t>(murmur3(i));
    position.files.push_back({cat("events/slice-", 100'000 + i, ".jsonl"), i, 30'000'000 + (noise >> 12),
                              1'767'225'600'000 + (i * 1000) + (noise % 64),
                              static_cast<std::uint32_t>(murmur3(-i))});
  }
  const std::string state = encode(position);
  EXPECT_LT(state.size(), 14 * files);
  EXPECT_EQ(decode_file_position(state), position);
}

}  // namespace
}  // namespace calve::source::files
