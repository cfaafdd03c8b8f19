#include "storage/storage.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "storage/location.h"
#include "support/scratch.h"

namespace calve::storage {
namespace {

using Paths = std::vector<std::string>;

class LocalStorage : public testing::Test {
 protected:
  [[nodiscard]] Paths listed(const std::string& folder, bool recursive) const {
    Paths paths;
    for (const FileInfo& file : files->list(folder, recursive))
      paths.push_back(file.path.substr(folder.size()));
    return paths;
  }

  test::Scratch scratch;
  StoragePtr files = open_storage();
};

TEST(Location, SpellingsAreMadeAbsolute) {
  EXPECT_EQ(absolute_location("/a/./b//c/../d/"), "file:///a/b/d");
  EXPECT_EQ(absolute_location("file:/a%2Fb#c"), "file:///a%2Fb#c");
  EXPECT_EQ(absolute_location("12:30"), "file://" + (std::filesystem::current_path() / "12:30").string());
  EXPECT_EQ(absolute_location("s3a://bucket/t/"), "s3a://bucket/t");
  const Uri uri = parse_uri("S3A://bucket/a/b");
  EXPECT_EQ((Paths{uri.scheme, uri.authority, uri.path}), (Paths{"s3", "bucket", "/a/b"}));
  EXPECT_EQ(local_path("file://host/a"), std::nullopt);
}

TEST_F(LocalStorage, SmallAndLargeAppendsKeepTheirOrder) {
  const std::string large(3 << 20, 'x');
  const auto file = files->create("file:" + scratch / "a/b%2F c/f");
  for (const std::string& part : Paths{"head", large, "tail"}) file->append(part);
  file->close();
  EXPECT_TRUE(read_file(*files, "file://" + scratch / "a/b%2F c/f") == "head" + large + "tail");
  std::string two(2, '\0');
  EXPECT_REFUSED(files->open(scratch / "a/b%2F c/f")->read_at(std::ssize(large) + 7, two),
                 "ends before byte");
  EXPECT_REFUSED(files->create(scratch / "a/b%2F c/f"), "File exists");
}

TEST_F(LocalStorage, AnUnclosedFileLeavesNothingNotEvenItsFolders) {
  files->create_folder(scratch / "kept");
  files->create(scratch / "kept/a/b/f")->append("x");
  EXPECT_EQ(listed(scratch.path(), false), Paths{"/kept"});
  EXPECT_EQ(listed(scratch / "kept", false), Paths{});
}

TEST_F(LocalStorage, OneOfManyRacersCreatesAFile) {
  std::atomic<int> winners = 0;
  std::atomic<int> winner = -1;
  {
    std::vector<std::jthread> racers;
    for (int i = 0; i < 8; ++i) {
      racers.emplace_back([&, i] {
        if (!open_storage()->create_if_absent(scratch / "m/v1", cat(i))) return;
        ++winners;
        winner = i;
      });
    }
  }
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(read_file(*files, scratch / "m/v1"), cat(winner.load()));
  files->replace(scratch / "m/v1", "new");
  EXPECT_EQ(read_file(*files, scratch / "m/v1"), "new");
  EXPECT_EQ(listed(scratch.path(), true), Paths{"/m/v1"});
}

TEST_F(LocalStorage, ListingStaysInsideItsFolder) {
  for (const char* name : {"t/b", "t/a/x", "t_backup/y"}) write_file(*files, scratch / name, "");
  std::filesystem::create_directory_symlink(scratch / "t_backup", scratch / "t/link");
  EXPECT_EQ(listed("file:" + scratch / "t", true), (Paths{"/a/x", "/b"}));
  EXPECT_EQ(listed(scratch / "t", false), (Paths{"/a", "/b", "/link"}));
  EXPECT_EQ(listed(scratch / "missing", true), Paths{});
  EXPECT_EQ(files->list_names(scratch.path(), "t_"), Paths{"t_backup"});
  EXPECT_REFUSED(files->remove_folder(scratch / "t"), "cannot remove the folder");
}

TEST_F(LocalStorage, RemovalTriesEveryFile) {
  write_file(*files, scratch / "a", "");
  EXPECT_REFUSED(files->remove(Paths{"ftp://bucket/x", scratch / "gone", scratch / "a"}), "'ftp' storage");
  EXPECT_FALSE(files->stat(scratch / "a"));
}

TEST_F(LocalStorage, RelocationMatchesWholeFoldersAndTheLongestFirst) {
  write_file(*files, scratch / "new/f", "outer");
  write_file(*files, scratch / "other/f", "inner");
  const StoragePtr moved = relocated(files, {{"s3://bucket/t/", scratch / "new"},
                                             {"s3://bucket/t/data", scratch / "other"},
                                             {"/warehouse/t", scratch / "new"},
                                             {"relative/t", scratch / "new"}});
  EXPECT_EQ(read_file(*moved, "s3a://bucket/t/f"), "outer");
  EXPECT_EQ(read_file(*moved, "s3://bucket/t/data/f"), "inner");
  EXPECT_EQ(read_file(*moved, "hdfs://localhost:1/warehouse/t/f"), "outer");
  EXPECT_EQ(read_file(*moved, "relative/t/f"), "outer");
  EXPECT_EQ(moved->list("s3://bucket/t", true).at(0).path, "s3://bucket/t/f");
  const StoragePtr far = relocated(files, {{"ftp://host/t", scratch / "new"}});
  EXPECT_EQ(read_file(*far, "ftp://host/t/f"), "outer");
  EXPECT_REFUSED(far->open("ftp://host/t_backup/f"), "'ftp' storage is not supported");
  EXPECT_REFUSED(far->open("ftp://other/t/f"), "'ftp' storage is not supported");
}

}  // namespace
}  // namespace calve::storage
