#include "chat/reply_parser.h"

#include <gtest/gtest.h>

#include <random>

#include "replies.h"

namespace reprise::chat {
namespace {

using namespace replies;

// Every piece size, and every single cut.
Delta read_every_way(const ReplyParser& parser, std::string_view text, Flow end = Flow::complete) {
    Delta whole = ReplyParser(parser).feed(text, end);
    for (std::size_t size = 1; size <= text.size(); ++size) {
        std::size_t first = size;
        EXPECT_EQ(parts_of(read_in_pieces(parser, text, end, [&] { return size; })), parts_of(whole)) << size;
        EXPECT_EQ(parts_of(read_in_pieces(parser, text, end, [&] { return std::exchange(first, text.size()); })),
                  parts_of(whole))
            << size;
    }
    return whole;
}

void expect_parts(const std::string& style, std::string_view prompt, std::string_view reply, const Parts& expected,
                  Flow end = Flow::complete) {
    SCOPED_TRACE(reply);
    const ReplyFormat format = ReplyFormat::of(testing::load_template(testing::own_template(style)));
    EXPECT_EQ(parts_of(read_every_way(parser_for(format, prompt), reply, end)), expected);
}

TEST(ReplyParser, PartsReasoningFromContent) {
    expect_parts("xml", "<think>\n", "Hm < 3.\n</think>\n\nYes.", {"Hm < 3.\n", "Yes."});
    expect_parts("xml", "assistant\n", "\n<think>\nHm.</think> Yes </think>", {"Hm.", "Yes </think>"});
    expect_parts("xml", "</think>\n\n", " <thin air", {"", " <thin air"});
    expect_parts("xml", "<think>", "Cut </thi", {"Cut </thi", ""}, Flow::cut_off);
    expect_parts("gemma4", "model\n", "<|channel>thought\nHm.<channel|>Yes.", {"Hm.", "Yes."});
    expect_parts("harmony", "assistant",
                 "<|channel|>analysis<|message|>Hm.<|end|>assistant<|channel|>final<|message|> Yes.", {"Hm.", " Yes."});
    expect_parts("harmony", "assistant", "<|channel|>fin", {"", ""}, Flow::cut_off);
}

TEST(ReplyParser, TypesTaggedValuesByTheirSchema) {
    expect_parts("xml", "</think>",
                 "Sure.\n\n<tool_call>\n<function=edit>\n<parameter=digits>\n7\n</parameter>\n<parameter=line>\n7\n"
                 "</parameter>\n<parameter=force>\nTrue\n</parameter>\n</function>\n</tool_call>",
                 {"", "Sure.", "edit", R"({"digits":"7","line":7,"force":true})"});
}

TEST(ReplyParser, KeepsBlanksAndQuotedTagsInAValue) {
    expect_parts("xml", "</think>",
                 "<tool_call>\n<function=edit>\n<parameter=text>\n  a </parameter> b\n\n</parameter>\n</function>\n"
                 "</tool_call>",
                 {"", "", "edit", R"({"text":"  a </parameter> b\n"})"});
}

TEST(ReplyParser, ACallEndsReasoningThatWasLeftOpen) {
    expect_parts("xml", "<think>\n",
                 "Hm.<tool_call>\n<function=edit>\n<parameter=text>\na\n</parameter>\n</function>\n</tool_call>",
                 {"Hm.", "", "edit", R"({"text":"a"})"});
    expect_parts("xml", "<think>\n", "A <tool_call> tag.</think>Yes.", {"A <tool_call> tag.", "Yes."});
}

TEST(ReplyParser, LeavesTheArgumentsOfACutOffCallUnclosed) {
    expect_parts("xml", "</think>", "<tool_call>\n<function=edit>\n<parameter=text>\nrm -r /tmp",
                 {"", "", "edit", R"({"text":"rm -r /tmp)"}, Flow::cut_off);
}

void expect_text(const std::string& style, std::string_view reply) {
    expect_parts(style, "</think>", reply, {"", std::string(reply)});
}

TEST(ReplyParser, ReturnsAnUnclearCallAsText) {
    expect_text("xml", "<tool_call>\n<function=edit>\n<parameter=line\n7");
    expect_text("xml", "<tool_call>\n<function=edit>\n<parameter=text>\nrm -r /tmp");
    expect_text("hermes", R"(<tool_call>{"name": "edit", "arguments": {"text": "say "hi""}}</tool_call>)");
    expect_text("hermes", R"(<tool_call>{"name": "edit", "arguments": {"text": "a"}, "line": 7}}</tool_call>)");
    expect_text("gemma4", R"(<|tool_call>call:edit{text:<|"|>a<|"|>,line}<tool_call|>)");
}

TEST(ReplyParser, ReturnsACallToAnUnknownToolAsText) {
    const std::string unknown = "<tool_call>\n<function=erase>\n</function>\n</tool_call>";
    expect_text("xml", unknown);
    expect_parts("xml", "</think>", unknown + "\n<tool_call>\n<function=edit>\n</function>\n</tool_call>",
                 {"", unknown, "edit", "{}"});
    expect_parts("harmony", "", R"(<|channel|>commentary to=functions.erase<|message|>{"a":1})",
                 {"", R"(erase {"a":1})"});
}

TEST(ReplyParser, ReadsValuesThatLackTheirCloser) {
    const Parts both = {"", "", "edit", R"({"text":"a b","line":7})"};
    for (const std::string first : {"\n</parameter>\n", "\n", "\n\n"}) {
        const std::string start = "<tool_call>\n<function=edit>\n<parameter=text>\na b" + first + "<parameter=line>\n7";
        for (const char* last :
             {"\n</parameter>\n</function>\n</tool_call>", "\n</function>\n</tool_call>", "\n</function>"})
            expect_parts("xml", "</think>", start + last, both);
    }
}

TEST(ReplyParser, KeepsTagsThatAValueOnlyMentions) {
    for (const std::string text :
         {"grep '<parameter=digits>' log", "End with </function>\n</tool_call>, not <parameter=."}) {
        expect_parts(
            "xml", "</think>",
            "<tool_call>\n<function=edit>\n<parameter=text>\n" + text + "\n</parameter>\n</function>\n</tool_call>",
            {"", "", "edit", to_text({{"text", text}})});
    }
}

TEST(ReplyParser, KeepsAWholeCallThatAValueQuotes) {
    const std::string quoted =
        "<tool_call>\n<function=run>\n<parameter=a>\n1\n</parameter>\n<parameter=b>\n2\n</parameter>\n</function>\n</"
        "tool_call>";
    expect_parts(
        "xml", "</think>",
        "<tool_call>\n<function=edit>\n<parameter=text>\n" + quoted + "\n</parameter>\n</function>\n</tool_call>",
        {"", "", "edit", to_text({{"text", quoted}})});
}

TEST(ReplyParser, ReadsACallWithoutItsOpenerUnlessItIsAnExample) {
    const Parts call = {"", "Sure.", "edit", R"({"text":"a"})"};
    const std::string xml = "<function=edit>\n<parameter=text>\na\n</parameter>\n</function>";
    expect_parts("xml", "</think>", "Sure.\n" + xml + "\n</tool_call>", call);
    expect_parts("gemma4", "", R"(Sure.call:edit{text:<|"|>a<|"|>}<tool_call|>)", call);
    expect_parts("hermes", "", "Sure.\n{\"name\": \"edit\", \"arguments\": {\"text\":\"a\"}}", call);
    expect_text("xml", "Like this:\n```\n" + xml + "\n```");
    expect_text("gemma4", R"(You could call:edit{text:<|"|>a<|"|>} yourself.)");
    expect_text("hermes", R"(An example is {"name": "edit", "arguments": {"text":"a"}})");
}

TEST(ReplyParser, ACallInTheReasoningCountsOnlyIfNothingFollows) {
    const auto call = [](const std::string& text) {
        return "<tool_call>\n<function=edit>\n<parameter=text>\n" + text + "\n</parameter>\n</function>\n</tool_call>";
    };
    const std::string half = "<tool_call>\n<function=edit>\n<parameter=text>\nNo.";
    expect_parts("xml", "<think>", call("a") + " No.</think>" + call("b"),
                 {call("a") + " No.", "", "edit", R"({"text":"b"})"});
    expect_parts("xml", "<think>", call("a") + " No." + call("b"), {call("a") + " No.", "", "edit", R"({"text":"b"})"});
    expect_parts("xml", "<think>", half + "</think>" + call("b"), {half, "", "edit", R"({"text":"b"})"});
    expect_parts("xml", "<think>", call("a") + "</think>Done.", {call("a"), "Done."});
    expect_parts("xml", "<think>", call("a") + "\n</think>\n", {"", "", "edit", R"({"text":"a"})"});
    expect_parts("xml", "<think>", call("a"), {call("a"), ""}, Flow::cut_off);
}

TEST(ReplyParser, ReadsGemmasStringsWithOneDelimiter) {
    const Parts call = {"", "", "edit", R"({"text":"a, b: c","line":7})"};
    expect_parts("gemma4", "", R"(<|tool_call>call:edit{text:a, b: c<|"|>,line:7}<tool_call|>)", call);
    expect_parts("gemma4", "", R"(<|tool_call>call:edit{text:<|"|>a, b: c,line:7}<tool_call|>)", call);
    expect_parts("gemma4", "", R"(<|tool_call>call:edit{text:<|"|>a,line:7<|"|>}<tool_call|>)",
                 {"", "", "edit", R"({"text":"a,line:7"})"});
}

TEST(ReplyParser, ReadsHarmonysAnswerWhateverItsHeader) {
    for (const std::string header :
         {"<|channel|>commentary to=assistant<|channel|>final<|message|>",
          "<|channel|>commentary to=assistant<|message|><|end|><|start|>assistant<|channel|>final<|message|>",
          "<|channel|>final", "final<|message|>", "<|channel|>final <|constrain|>text<|message|>"})
        expect_parts("harmony", "", header + "Yes, it is.", {"", "Yes, it is."});
}

TEST(ReplyParser, DropsStrayMarkersOfTheReasoningButKeepsQuotedOnes) {
    expect_parts("xml", "<think>\n", "<think>Hm.</think>\n</think>\nYes.", {"Hm.", "Yes."});
    expect_parts("xml", "</think>", "Hm.\n</think>\nYes.", {"", "Hm.\n\nYes."});
    expect_text("xml", "Write `</think>`, or:\n```\n</think>\n```");
    expect_text("xml", "It writes <think>\nHm.\n</think>");
}

TEST(ReplyParser, StreamsALongCallAndLeavesItUnclosedIfItGoesWrong) {
    const ReplyFormat format = ReplyFormat::of(testing::load_template(testing::own_template("xml")));
    const std::string start = "<tool_call>\n<function=edit>\n<parameter=text>\n" + std::string(600, 'a');
    ReplyParser parser(format, "</think>", {.tools = std::make_shared<Tools>(kTools), .calls = {.streams = true}});
    const Delta whole = read_every_way(parser, start + "\n</function>\n</tool_call>");
    EXPECT_EQ(parts_of(whole), (Parts{"", "", "edit", to_text({{"text", std::string(600, 'a')}})}));
    Delta spoiled = parser.feed(start);
    ASSERT_EQ(spoiled.calls.size(), 1);
    spoiled += parser.feed("\n<parameter=line>\nseven\n</parameter>\n</function>\n</tool_call>", Flow::complete);
    EXPECT_TRUE(parser.has_spoiled_call());
    EXPECT_FALSE(try_parse_json(spoiled.calls[0].arguments));
}

TEST(ReplyFormat, GoesByWhatATemplatePrintsAndNotByWhatItMentions) {
    const std::string source = testing::load_template(testing::own_template("gemma4")).source();
    for (const std::string mention : {"{# </think> <|channel|> #}", "Never write </think>."})
        EXPECT_EQ(ReplyFormat::of(Template({.source = mention + source})).close, "<channel|>") << mention;
}

TEST(ReplyParser, ReadsJsonGemmaAndHarmonyCalls) {
    expect_parts("hermes", "", "<tool_call>\n{\"name\":\"edit\",\"arguments\": {\"text\": \"}\"}}\n</tool_call> Done.",
                 {"", " Done.", "edit", R"({"text": "}"})"});
    expect_parts("gemma4", "", R"(<|tool_call>call:edit{line:7,tags:[<|"|>a"b<|"|>]}<tool_call|>)",
                 {"", "", "edit", R"({"line":7,"tags":["a\"b"]})"});
    for (const std::string header : {" to=functions.edit<|channel|>commentary json",
                                     "<|channel|>commentary to=functions.edit <|constrain|>json"}) {
        expect_parts("harmony", "", header + R"(<|message|>{"line":7})", {"", "", "edit", R"({"line":7})"});
    }
}

const Json& arguments() {
    static const Json kArguments = {{"text", "if (a[0]) { \"é\" }\nnext"},
                                    {"digits", "007"},
                                    {"line", 12},
                                    {"force", true},
                                    {"tags", {"x", "y z"}}};
    return kArguments;
}

class EachTemplate : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(EachTemplate, ItsCallsReadBackHoweverTheyAreCut) {
    static const std::set<std::string> kUnreadable = {"MiniMax-M3", "meetkai-functionary-medium-v3.2", "muse-glimmer"};
    const Template chat_template = testing::load_template(GetParam());
    const ReplyFormat format = ReplyFormat::of(chat_template);
    ASSERT_EQ(format.calls.has_value(),
              chat_template.prints_calls() && !kUnreadable.contains(GetParam().stem().string()));
    if (!format.calls) return;
    const int calls = format.calls->next.empty() ? 1 : 2;
    const std::string printed = printed_calls(chat_template, format, arguments(), calls);
    SCOPED_TRACE(printed);
    const Delta read = read_every_way(parser_for(format, ""), printed);
    ASSERT_EQ(read.calls.size(), calls);
    for (const CallPiece& call : read.calls) {
        EXPECT_EQ(call.name, "edit");
        EXPECT_EQ(canonical_text(try_parse_json(call.arguments).value_or(call.arguments)), canonical_text(arguments()));
    }
}

// Fragments of real replies, shuffled and mixed with noise.
TEST_P(EachTemplate, FuzzedRepliesReadTheSameInAnyPieces) {
    const Template chat_template = testing::load_template(GetParam());
    const ReplyFormat format = ReplyFormat::of(chat_template);
    const std::string calls = format.calls ? printed_calls(chat_template, format, arguments(), 1) : "";
    const std::vector<std::string> sources = {calls,
                                              calls,
                                              format.open,
                                              format.close,
                                              format.reasoning_markup(),
                                              format.call_markup(),
                                              std::string(" \n\\\"'{}[]()<>,:=\xC3\xA9\xFF\0", 20)};
    for (int seed = 0; seed < 100 * test_seeds(); ++seed) {
        std::mt19937 random(seed);
        std::string text;
        for (std::size_t left = random() % 12; left > 0; --left) {
            const std::string& source = sources[random() % sources.size()];
            const std::size_t start = random() % 2 == 0 ? 0 : random() % (source.size() + 1);
            text += source.substr(start, random() % 2 == 0 ? source.size() : random() % (source.size() + 1));
        }
        const ReplyParser parser(format, random() % 2 == 0 ? format.open : "",
                                 {.tools = std::make_shared<Tools>(kTools),
                                  .calls = {.is_single = random() % 4 == 0},
                                  .inline_reasoning = random() % 4 == 0});
        const Flow end = random() % 2 == 0 ? Flow::complete : Flow::cut_off;
        const std::size_t longest = 1 + (random() % 9);
        ASSERT_EQ(parts_of(read_in_pieces(parser, text, end, [&] { return 1 + (random() % longest); })),
                  parts_of(ReplyParser(parser).feed(text, end)))
            << "seed " << seed << ": " << text;
    }
}

INSTANTIATE_TEST_SUITE_P(Templates, EachTemplate, ::testing::ValuesIn(testing::all_templates()),
                         testing::name_of_template);

}  // namespace
}  // namespace reprise::chat
