#include "base/markers.h"

#include <gtest/gtest.h>

namespace reprise {
namespace {

TEST(Markers, FindsTheNextWholeSpelling) {
    for (const Markers& markers : {Markers({"<a>", "<bb>"}), Markers({"<a>", "<bb>", "[c]"})}) {
        const std::string_view text = "<a> <b [ <bb><a";
        EXPECT_EQ(markers.find(text), 0);
        EXPECT_EQ(markers.find(text, 1), 9);
        EXPECT_EQ(markers.find(text, 10), text.size());
        EXPECT_EQ(markers.find(text, 99), text.size());
    }
    EXPECT_EQ(Markers({"<a>", "[c]"}).find("x[c]<a>"), 1);
}

TEST(Markers, BlankSpellingsAreNeverFound) { EXPECT_EQ(Markers({"", "\n"}).find("a\nb"), 3); }

}  // namespace
}  // namespace reprise
