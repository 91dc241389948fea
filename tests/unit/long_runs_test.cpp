#include "engine/long_runs.h"

#include <gtest/gtest.h>

#include <string>

#include "base/text.h"

namespace reprise::engine {
namespace {

std::string repeated(std::string_view unit, int times) {
    std::string text;
    for (int i = 0; i < times; ++i) text += unit;
    return text;
}

TEST(LongRuns, AreCutBetweenCharacters) {
    for (const std::string_view unit : {"a", "aB", "7", ".", " ", "\n/", "\u4e2d", "e\u0301"}) {
        const std::string text = repeated(unit, 50000);
        std::string joined;
        for (const std::string_view part : cut_long_runs(text)) {
            EXPECT_LE(part.size(), 8192 * unit.size()) << unit;
            EXPECT_EQ(unfinished_character(part), 0U) << unit;
            joined += part;
        }
        EXPECT_EQ(joined, text);
    }
}

TEST(LongRuns, OrdinaryTextStaysWhole) {
    for (const std::string_view unit : {"", "a word ", "QUJD+/9z", "1,", "\u4e2d\u6587 a\n"}) {
        EXPECT_EQ(cut_long_runs(repeated(unit, 50000)).size(), 1U) << unit;
    }
}

}  // namespace
}  // namespace reprise::engine
