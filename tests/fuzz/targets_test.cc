// The fuzzers' targets without a fuzzer: each takes its seeds, and survives them being damaged.

#include "fuzz/targets.h"

#include <gtest/gtest.h>

#include "support/damage.h"

namespace calve::fuzz {
namespace {

TEST(FuzzTargets, TakeTheirSeedsAndSurviveDamage) {
  for (const Target& target : all_targets()) {
    SCOPED_TRACE(target.name);
    for (const std::string& seed : target.seeds) {
      try {
        target.parse(seed);
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
      EXPECT_GT(test::count_refusals(seed, 1 + (seed.size() / 500), target.parse), 0);
    }
  }
}

}  // namespace
}  // namespace calve::fuzz
