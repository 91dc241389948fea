#include <gtest/gtest.h>

#include "cache_folder.h"
#include "engine/identity.h"

namespace reprise::engine {
namespace {

TEST(Weights, EveryPartOfASplitModelCounts) {
    const TemporaryFolder folder;
    const auto part = [&](int number) { return folder.path / ("m-0000" + std::to_string(number) + "-of-00003.gguf"); };
    for (const int number : {1, 2, 3}) overwrite(part(number), "before");
    const Weights weights = Weights::of(part(1));
    EXPECT_EQ(weights.files.size(), 3);
    EXPECT_TRUE(weights.unchanged());
    overwrite(part(3), "after!");
    EXPECT_FALSE(weights.unchanged());
}

}  // namespace
}  // namespace reprise::engine
