// Good replies of each format, with one marker dropped, doubled or misplaced.
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "chat/markup.h"
#include "replies.h"

namespace reprise::chat::damage {
namespace {

using namespace replies;

// No text has a sign that could be taken for a marker.
Json random_arguments(std::mt19937& random) {
    const std::vector<std::string> texts = {"plum", "two words", "one, two: three", "first\nsecond", "é 7", "12"};
    const auto text = [&] { return texts[random() % texts.size()]; };
    Json arguments = {{"text", text()}};
    if (random() % 2 == 0) arguments["digits"] = "007";
    if (random() % 2 == 0) arguments["line"] = random() % 100;
    if (random() % 2 == 0) arguments["force"] = true;
    if (random() % 2 == 0) arguments["tags"] = Json::array({text(), text()});
    return arguments;
}

struct Marker {
    std::size_t start;
    std::string text;
};

// Tags, and in the notations without them quotes and brackets. A tagged value that is no string has its own signs.
std::vector<Marker> markers_in(const std::string& reply, const CallFormat& format) {
    static const std::regex kTags(R"(<\|(open|close)\|>[^<]*<\|sep\|>|<!\[CDATA\[|\]\]>|<[^<>]*>|\[/?[A-Z_ ]+\])");
    static const std::regex kTagsAndSigns(R"(<[^<>]*>|\[/?[A-Z_ ]+\]|["'{}\[\]()])");
    const std::regex& pattern = format.syntax == CallFormat::Syntax::tagged ? kTags : kTagsAndSigns;
    std::vector<Marker> markers;
    for (std::sregex_iterator found(reply.begin(), reply.end(), pattern); found != std::sregex_iterator(); ++found)
        markers.push_back({static_cast<std::size_t>(found->position()), found->str()});
    return markers;
}

std::vector<std::string> damaged_forms(const std::string& reply, const std::vector<Marker>& markers,
                                       std::size_t index) {
    const auto& [start, text] = markers[index];
    const std::string without = std::string(reply).erase(start, text.size());
    std::vector<std::string> forms = {without, std::string(reply).insert(start, text)};
    // A sign that changes places can make another good call, which nothing could tell from the intended one.
    if (index + 1 < markers.size() && text.size() > 1) {
        const Marker& next = markers[index + 1];
        const bool is_adjacent =
            trim(std::string_view(reply).substr(0, next.start).substr(start + text.size())).empty();
        if (is_adjacent && next.text.size() > 1)
            forms.push_back(std::string(without).insert(next.start + next.text.size() - text.size(), text));
    }
    return forms;
}

// The end of a turn is a token that the parser never sees.
std::string without_end_of_turn(const Template& chat_template, const std::string& calls) {
    const std::string end = probes::after(chat_template.render({.messages = {probes::say("user", probes::kQuestion),
                                                                             probes::say("assistant", probes::kAnswer)},
                                                                .add_generation_prompt = false}),
                                          probes::kAnswer);
    // Command R+ ends every history with a turn of instructions.
    if (const std::size_t shared = common_suffix(calls, end); shared > 100)
        return calls.substr(0, calls.size() - shared);
    const std::vector<std::string> pieces = pieces_of(end);
    const bool has_it = !pieces.empty() && trim(calls).ends_with(pieces.back());
    return has_it ? calls.substr(0, calls.rfind(pieces.back())) : calls;
}

std::string good_reply(const Template& chat_template, const ReplyFormat& format, const Json& arguments, int calls) {
    const std::string printed = printed_calls(chat_template, format, arguments, calls);
    if (format.harmony) return format.open + "Hm." + format.close + format.bridge + printed;
    return (format.is_in_template ? format.open + "Hm." + format.close + "\n" : "") +
           without_end_of_turn(chat_template, printed);
}

class EachFormat : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(EachFormat, ADamagedReplyIsTheIntendedCallOrText) {
    const Template chat_template = testing::load_template(GetParam());
    const ReplyFormat format = ReplyFormat::of(chat_template);
    if (!format.calls) return;
    const ReplyParser parser = parser_for(format, "");
    int read_as_calls = 0;
    for (int seed = 0; seed < 6 * test_seeds(); ++seed) {
        std::mt19937 random(seed);
        const Json arguments = random_arguments(random);
        const std::size_t calls = format.calls->next.empty() ? 1 : 1 + (seed % 2);
        const std::string reply = good_reply(chat_template, format, arguments, static_cast<int>(calls));
        ASSERT_EQ(ReplyParser(parser).read_all(reply).calls.size(), calls) << reply;
        const std::vector<Marker> markers = markers_in(reply, *format.calls);
        for (std::size_t index = 0; index < markers.size(); ++index) {
            for (const std::string& damaged : damaged_forms(reply, markers, index)) {
                const Delta read = ReplyParser(parser).read_all(damaged);
                ASSERT_EQ(parts_of(read_in_pieces(parser, damaged, Flow::complete, [&] { return 1 + (random() % 7); })),
                          parts_of(read))
                    << damaged;
                ASSERT_LE(read.calls.size(), calls) << damaged;
                for (const CallPiece& call : read.calls) {
                    ASSERT_EQ(call.name, "edit") << damaged;
                    ASSERT_EQ(canonical_text(try_parse_json(call.arguments).value_or(call.arguments)),
                              canonical_text(arguments))
                        << damaged;
                }
                const std::string text = read.reasoning + read.content;
                if (read.calls.size() < calls) {
                    ASSERT_TRUE(contains(text, "text") || contains(text, "edit")) << "the call is lost: " << damaged;
                } else {
                    ASSERT_EQ(read.content.find_first_of("<[]>{}"), std::string::npos)
                        << read.content << " of " << damaged;
                    ++read_as_calls;
                }
            }
        }
    }
    EXPECT_GT(read_as_calls, 0);
}

INSTANTIATE_TEST_SUITE_P(Templates, EachFormat, ::testing::ValuesIn(testing::all_templates()),
                         testing::name_of_template);

}  // namespace
}  // namespace reprise::chat::damage
