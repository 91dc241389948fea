// Histories as compactions, interruptions and edits leave them.
#include <gtest/gtest.h>

#include <random>

#include "chat/json.h"
#include "chat/probes.h"
#include "templates.h"

namespace reprise::chat::histories {
namespace {

using probes::say;

Message call(const std::vector<std::string>& names, const char* text = "") {
    Message message = say("assistant", text);
    for (const std::string& name : names)
        message.tool_calls.push_back({"call_" + name, probes::kTool, to_text({{probes::kTextKey, "argument" + name}})});
    return message;
}

Message result(const std::string& name) {
    return {.role = "tool", .content = "result" + name, .tool_call_id = "call_" + name};
}

std::vector<Message> whole_history() {
    return {say("system", "rulesA"),
            say("user", "questionA"),
            call({"A"}),
            result("A"),
            say("assistant", "answerA"),
            say("user", "questionB"),
            call({"B", "C"}, "remarkB"),
            result("B"),
            result("C"),
            say("assistant", ""),
            say("system", "rulesB"),
            say("user", "questionC"),
            say("assistant", "answerC"),
            say("user", "questionD")};
}

std::vector<Message> damaged_history(std::mt19937& random) {
    std::vector<Message> messages = whole_history();
    for (std::size_t left = random() % 12; left > 0; --left)
        messages.erase(messages.begin() + static_cast<int>(random() % messages.size()));
    for (std::size_t left = random() % 3; left > 0; --left) {
        const std::size_t one = random() % messages.size();
        std::swap(messages[one], messages[random() % messages.size()]);
    }
    return messages;
}

std::string shape_of(const std::vector<Message>& messages) {
    std::string shape;
    for (const Message& message : messages)
        shape += message.role + (message.tool_calls.empty() ? ":" : "+calls:") + message.content + " ";
    return shape;
}

class AnyTemplate : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(AnyTemplate, RendersEveryHistoryWithAllItsText) {
    const Template chat_template = testing::load_template(GetParam());
    for (int seed = 0; seed < 150 * test_seeds(); ++seed) {
        std::mt19937 random(seed);
        const Conversation conversation{.messages = damaged_history(random),
                                        .tools = seed % 4 == 0 ? "" : probes::tool_loop().tools,
                                        .variables = R"({"functions": "", "datetime": ""})",
                                        .may_continue = false};
        SCOPED_TRACE(shape_of(conversation.messages));
        const std::string text = chat_template.render(conversation);
        for (const Message& message : conversation.messages) {
            // Harmony keeps the words beside a call as reasoning, which it drops once the turn is over.
            if (chat_template.is_harmony() && !message.tool_calls.empty()) continue;
            ASSERT_TRUE(contains(text, message.content)) << message.content << " is not in\n" << text;
            for (const ToolCall& made : message.tool_calls)
                ASSERT_TRUE(contains(text, "argument" + made.id.substr(5))) << text;
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Templates, AnyTemplate, ::testing::ValuesIn(testing::all_templates()),
                         testing::name_of_template);

constexpr const char* kStrictTemplate = R"({% set turn = namespace(asked=false) %}{% for m in messages %}
{%- if m.role == 'user' and turn.asked or m.role == 'assistant' and not turn.asked %}{{ raise_exception('alternate') }}{% endif %}
{%- if m.role == 'tool' and not loop.previtem.tool_calls %}{{ raise_exception('no call') }}{% endif %}
{%- set turn.asked = m.role != 'assistant' or m.tool_calls is defined %}
{{- '<' + m.role + '>' + m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}</>{% endfor %})";

TEST(HistoryMender, LeavesEarlierBytesAsTheyWereAndAddsNoTurn) {
    const Template strict({.source = kStrictTemplate});
    Conversation conversation{.may_continue = false};
    std::string before;
    for (const Message& message : {say("assistant", "a"), say("user", "b"), say("user", "c"), call({"A"}), result("A"),
                                   say("user", "d"), say("assistant", "e"), result("B"), say("assistant", "f")}) {
        conversation.messages.push_back(message);
        const std::string text = strict.render(conversation);
        ASSERT_TRUE(text.starts_with(before)) << text;
        EXPECT_EQ(std::ranges::count(text.substr(before.size()), '/'), 1) << text;
        before = text;
    }
}

TEST(Efforts, ATemplateGetsTheNearestLevelThatItTakes) {
    const Template picky(
        {.source = "{% if reasoning_effort is defined and reasoning_effort not in ['low', 'medium', 'xhigh'] %}"
                   "{{ raise_exception('no') }}{% endif %}{{ messages[0].content }} {{ reasoning_effort }}"});
    for (const auto& [asked, given] :
         {std::pair("minimal", "low"), {"medium", "medium"}, {"high", "xhigh"}, {"max", "xhigh"}}) {
        EXPECT_EQ(picky.render({.messages = {say("user", "at")}, .variables = to_text({{"reasoning_effort", asked}})}),
                  std::string("at ") + given);
    }
}

}  // namespace
}  // namespace reprise::chat::histories
