#include "chat/reply_parser.h"

#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "chat/json.h"
#include "chat/probes.h"
#include "templates.h"

namespace reprise::chat {
namespace {

constexpr const char* kTools = R"([{"type": "function", "function": {"name": "edit", "description": "d", "parameters": {
    "type": "object", "required": ["text"], "properties": {
        "text": {"type": "string", "description": "d"}, "digits": {"type": "string", "description": "d"},
        "line": {"type": "integer", "description": "d"}, "force": {"type": "boolean", "description": "d"},
        "tags": {"type": "array", "items": {"type": "string"}, "description": "d"}}}}}])";

// Reasoning, content, and each call's name and arguments.
using Parts = std::vector<std::string>;

Parts parts_of(const Delta& delta) {
    Parts parts = {delta.reasoning, delta.content};
    for (const CallPiece& call : delta.calls) parts.insert(parts.end(), {call.name, call.arguments});
    return parts;
}

ReplyParser parser_for(const ReplyFormat& format, std::string_view prompt) {
    static const auto kKnown = std::make_shared<Tools>(kTools);
    return {format, prompt, {.tools = kKnown}};
}

template <class NextSize>
Delta read_in_pieces(ReplyParser parser, std::string_view text, Flow end, NextSize next_size) {
    Delta all;
    while (!text.empty()) all += parser.feed(take(text, next_size()));
    return all += parser.feed("", end);
}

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
    expect_parts("xml", "<think>\n", "Hm.<tool_call>\n<function=edit>\n</function>\n</tool_call>",
                 {"Hm.", "", "edit", "{}"});
    expect_parts("xml", "<think>\n", "A <tool_call> tag.</think>Yes.", {"A <tool_call> tag.", "Yes."});
}

TEST(ReplyParser, LeavesTheArgumentsOfACutOffCallUnclosed) {
    expect_parts("xml", "</think>", "<tool_call>\n<function=edit>\n<parameter=text>\nrm -r /tmp",
                 {"", "", "edit", R"({"text":"rm -r /tmp)"}, Flow::cut_off);
}

TEST(ReplyParser, LeavesACallWithAGarbledArgumentUnclosed) {
    expect_parts("xml", "</think>", "<tool_call>\n<function=edit>\n<parameter=line\n7",
                 {"", "\n<parameter=line\n7", "edit", "{"});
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

// What the template prints for two calls, or for the one that it can, from the first marker on.
std::string printed_calls(const Template& chat_template, const ReplyFormat& format, int calls) {
    Message reply = probes::say("assistant", "");
    reply.tool_calls.assign(calls, {"abcdefghi", "edit", to_text(arguments())});
    const std::string text =
        probes::after(chat_template.render({.messages = {probes::say("user", probes::kQuestion), reply},
                                            .tools = kTools,
                                            .add_generation_prompt = false}),
                      probes::kQuestion);
    if (format.harmony) return probes::between(text, "<|start|>assistant", "<|call|>");
    std::string_view rest = text;
    while (!rest.empty() && format.calls && format.calls->open.match(rest, Flow::complete).fit != Fit::yes)
        take(rest, 1);
    return std::string(rest);
}

class EachTemplate : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(EachTemplate, ItsCallsReadBackHoweverTheyAreCut) {
    static const std::set<std::string> kUnreadable = {"MiniMax-M3", "meetkai-functionary-medium-v3.2", "muse-glimmer"};
    const Template chat_template = testing::load_template(GetParam());
    const ReplyFormat format = ReplyFormat::of(chat_template);
    const bool prints_calls = contains(chat_template.try_render(probes::tool_loop()), probes::kArgument);
    ASSERT_EQ(format.calls.has_value(), prints_calls && !kUnreadable.contains(GetParam().stem().string()));
    if (!format.calls) return;
    const int calls = format.calls->nexts.empty() ? 1 : 2;
    const std::string printed = printed_calls(chat_template, format, calls);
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
    const std::string calls = format.calls ? printed_calls(chat_template, format, 1) : "";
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
                                  .single_call = random() % 4 == 0,
                                  .inline_reasoning = random() % 4 == 0});
        const Flow end = random() % 2 == 0 ? Flow::complete : Flow::cut_off;
        const std::size_t longest = 1 + (random() % 9);
        ASSERT_EQ(parts_of(read_in_pieces(parser, text, end, [&] { return 1 + (random() % longest); })),
                  parts_of(ReplyParser(parser).feed(text, end)))
            << "seed " << seed << ": " << text;
    }
}

std::string name_of(const ::testing::TestParamInfo<std::filesystem::path>& info) {
    std::string name = info.param.stem().string();
    std::ranges::replace_if(name, std::not_fn(is_letter_or_digit), '_');
    return name;
}

INSTANTIATE_TEST_SUITE_P(Templates, EachTemplate, ::testing::ValuesIn(testing::all_templates()), name_of);

}  // namespace
}  // namespace reprise::chat
