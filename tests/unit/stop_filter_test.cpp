#include <gtest/gtest.h>

#include "generate/stop_filter.h"

namespace reprise {
namespace {

TEST(StopFilter, HoldsBackWhatMayBeginAStop) {
    generate::StopFilter filter({"END", ""});
    EXPECT_EQ(filter.feed("one EN"), "one ");
    EXPECT_EQ(filter.feed("TER E"), "ENTER ");
    EXPECT_EQ(filter.feed("ND two"), "");
    EXPECT_EQ(filter.met(), "END");
    EXPECT_EQ(filter.finish(), "");
}

TEST(StopFilter, TheEarliestStopWins) {
    generate::StopFilter filter({"cd", "bcde"});
    EXPECT_EQ(filter.feed("abcdef"), "a");
    EXPECT_EQ(filter.met(), "bcde");
}

TEST(StopFilter, SendsOnlyWholeCharacters) {
    generate::StopFilter filter({});
    EXPECT_EQ(filter.feed("a\xF0\x9F"), "a");
    EXPECT_EQ(filter.feed("\x98"), "");
    EXPECT_EQ(filter.feed("\x80"), "\xF0\x9F\x98\x80");
}

}  // namespace
}  // namespace reprise
