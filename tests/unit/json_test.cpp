#include "chat/json.h"

#include <gtest/gtest.h>

#include <random>

namespace reprise {
namespace {

constexpr std::string_view kSample =
    "\xEF\xBB\xBF"
    R"( {"b": [1, -0, 18446744073709551616, -2.5e+3, true, null, [], {}], "a\n": "x\"\\\/\b\f\r\t y", "é": "z\u00e9\ud83d\ude00\"€", "b": {"c": 0}} )";

// One parser takes -0 for an integer, and the other for a real number.
std::string shown(const Json& value) {
    std::string text = value.dump();
    for (std::size_t at = 0; (at = text.find("-0.0", at)) != std::string::npos;) text.replace(at, 4, "0");
    return text;
}

TEST(Json, IsReadAsByNlohmannsParserEvenIfDamaged) {
    ASSERT_TRUE(try_parse_json(kSample));
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    for (int round = 0; round < 20000; ++round) {
        std::string text(kSample);
        for (int edits = round % 4; edits > 0; --edits) {
            const char byte =
                random() % 8 == 0 ? static_cast<char>(1 + (random() % 255)) : kSample[random() % kSample.size()];
            const std::size_t place = random() % text.size();
            const std::size_t removed = random() % 4;
            text.replace(place, removed, random() % 2, byte);
        }
        if (round % 7 == 0) text.resize(random() % text.size());
        const Json expected = Json::parse(text, nullptr, false);
        const std::optional<Json> read = try_parse_json(text);
        // That parser refuses half a surrogate pair, which the next test is about.
        if (expected.is_discarded() && read && shown(*read).find("\uFFFD") != std::string::npos) continue;
        ASSERT_EQ(read ? shown(*read) : "", expected.is_discarded() ? "" : shown(expected)) << text;
    }
}

TEST(Json, HalfASurrogatePairBecomesAReplacementCharacter) {
    EXPECT_EQ(parse_json(R"(["a\ud83c", "\uDF89b", "\ud83c\ud83c\udf89", "\\ud83c"])"),
              Json::array({"a\uFFFD", "\uFFFDb", "\uFFFD\U0001F389", "\\ud83c"}));
}

}  // namespace
}  // namespace reprise
