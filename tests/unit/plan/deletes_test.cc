#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "model/ddl.h"
#include "plan/scan_plan.h"

namespace calve::plan {
namespace {

/// Spec 0 is by `part`, and spec 1 is unpartitioned.
TableMetadata sample_metadata() {
  TableMetadata table{
      .format_version = 2, .schemas = {parse_columns("id bigint, part int")}, .current_schema_id = 0};
  table.specs = {parse_partition_spec("part", table.schemas[0]), {.id = 1}};
  return table;
}

ContentFile file(Content content, std::string path, std::int64_t sequence_number, std::int64_t part = 1) {
  ContentFile made{.content = content,
                   .path = std::move(path),
                   .partition = {0, {part}},
                   .data_sequence_number = sequence_number};
  if (content == Content::equality_deletes) made.equality_ids = {1};
  return made;
}

ContentFile with_ids(ContentFile made, std::int64_t lower, std::int64_t upper, std::int64_t nulls = 0) {
  const Type type = primitive(TypeId::int64);
  made.metrics = {
      {.field_id = 1, .nulls = nulls, .lower = to_bytes(lower, type), .upper = to_bytes(upper, type)}};
  return made;
}

ContentFile pointing_at(std::string target, ContentFile made, FileFormat format = FileFormat::parquet) {
  made.referenced_data_file = std::move(target);
  made.format = format;
  return made;
}

/// "data:deletes,deletes data:…", with each file's deletes in order of name.
std::string matched(std::vector<ContentFile> files) {
  std::string text;
  for (const FileTask& task : match_deletes(sample_metadata(), std::move(files))) {
    std::set<std::string> names;
    for (const auto& deletes : task.deletes) names.insert(deletes->path);
    text += cat(text.empty() ? "" : " ", task.file.path, ':');
    for (const std::string& name : names) text += cat(text.ends_with(':') ? "" : ",", name);
  }
  return text;
}

using enum Content;

TEST(MatchDeletes, EqualityHitsOlderDataAndPositionsAlsoThatOfTheSameCommit) {
  EXPECT_EQ(matched({file(data, "c", 6), file(data, "b", 5), file(data, "a", 4),
                     file(equality_deletes, "e", 5), file(position_deletes, "p", 5)}),
            "a:e,p b:p c:");
}

TEST(MatchDeletes, OnlyUnpartitionedEqualityDeletesCrossPartitions) {
  ContentFile global = file(equality_deletes, "global", 5);
  ContentFile positions = file(position_deletes, "p", 5);
  global.partition = positions.partition = {.spec_id = 1};
  EXPECT_EQ(
      matched({file(data, "a", 1), file(data, "b", 2, 2), global, positions, file(equality_deletes, "e", 5)}),
      "a:e,global b:global");
}

TEST(MatchDeletes, AVectorSupersedesPositionFilesButNotEqualityDeletes) {
  EXPECT_EQ(matched({file(data, "a", 1), file(data, "b", 2), file(position_deletes, "p", 3),
                     pointing_at("a", file(position_deletes, "pa", 3)), file(equality_deletes, "e", 3),
                     pointing_at("a", file(position_deletes, "v", 4), FileFormat::puffin)}),
            "a:e,v b:e,p");
}

TEST(MatchDeletes, TwoVectorsForOneFileAreAnError) {
  EXPECT_THROW(
      matched({file(data, "a", 1), pointing_at("a", file(position_deletes, "v", 2), FileFormat::puffin),
               pointing_at("a", file(position_deletes, "w", 3), FileFormat::puffin)}),
      Error);
}

TEST(MatchDeletes, BoundsRuleOutEqualityDeletesUnlessBothSidesHaveNulls) {
  EXPECT_EQ(matched({with_ids(file(data, "touching", 1), 0, 10), with_ids(file(data, "apart", 2), -9, 9),
                     with_ids(file(data, "nulls", 3), 0, 9, 1), file(data, "unknown", 4),
                     with_ids(file(equality_deletes, "e", 5), 10, 300, 1)}),
            "touching:e apart: nulls:e unknown:e");
}

}  // namespace
}  // namespace calve::plan
