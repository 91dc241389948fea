#include "explain/explanation.h"

#include <gtest/gtest.h>

#include "explain/history.h"

namespace reprise::explain {
namespace {

using scheduler::Waste;

constexpr const char* kInstructions = "You are a careful assistant who answers briefly and never guesses. Today is ";
constexpr const char* kReadTool = R"({"type":"function","function":{"name":"read"}})";
constexpr const char* kWriteTool = R"({"type":"function","function":{"name":"write"}})";

std::string tool_list(const std::string& first, const std::string& second) { return "[" + first + "," + second + "]"; }

// In these tests a token is a byte.
Rendering bytewise() {
    return {.spell = [](TokenSpan tokens) { return std::string(tokens.begin(), tokens.end()); }};
}

Trace trace_of(chat::Conversation conversation) {
    for (int index = 0; index < count(conversation.messages); ++index) conversation.messages[index].source = index;
    std::string text = conversation.variables + conversation.tools;
    for (const chat::Message& message : conversation.messages)
        text += "<" + message.role + ">" + message.reasoning.value_or("") + message.content;
    return {.profile = Profile::of(conversation),
            .tokens = {text.begin(), text.end()},
            .asked = count(conversation.messages)};
}

// History has seen `request`. Each test changes it, and sends it again.
struct Diagnosis : ::testing::Test {
    Diagnosis() { history.add({}, trace_of(request)); }

    Divergence send(const Scope& scope = {}) { return history.add(scope, trace_of(request)).divergence; }

    Explanation explain_cold_prefill() {
        const Trace trace = trace_of(request);
        const Divergence divergence = send();
        const Account account{
            .known = divergence.token, .reused = divergence.token, .computed = count(trace.tokens) - divergence.token};
        return explanation_of(divergence, account, trace.tokens, trace.profile, bytewise()).value_or(Explanation{});
    }

    chat::Conversation request{
        .messages = {{.role = "system", .content = std::string(kInstructions) + "Monday."},
                     {.role = "user", .content = "What is the capital of France?"},
                     {.role = "assistant", .content = "It is Paris.", .reasoning = "A question of geography."},
                     {.role = "user", .content = "And how many people live there, roughly?"}},
        .tools = tool_list(kReadTool, kWriteTool)};
    History history{bytewise()};
};

TEST_F(Diagnosis, ANewTurnNeedsNoExplanation) {
    request.messages.push_back({.role = "assistant", .content = "Two million."});
    request.messages.push_back({.role = "user", .content = "Thanks."});
    EXPECT_EQ(send().cause, std::nullopt);
}

TEST_F(Diagnosis, TheSameRequestIsARegeneration) { EXPECT_EQ(send().cause, Cause::regenerated); }

TEST_F(Diagnosis, AnotherScopeSeesNothingOfTheEarlierRequest) {
    const Divergence divergence = send("other");
    EXPECT_EQ(divergence.cause, Cause::new_conversation);
    EXPECT_TRUE(divergence.rest.empty());
}

TEST_F(Diagnosis, AnEditIsPlacedAndQuoted) {
    request.messages[1].content = "What is the capital of Spain?";
    const Explanation explanation = explain_cold_prefill();
    EXPECT_EQ(explanation.cause, AnyCause(Cause::history_edited));
    EXPECT_EQ(explanation.message, 1);
    EXPECT_EQ(explanation.role, "user");
    EXPECT_TRUE(explanation.quotes.shared.ends_with("capital of "));
    EXPECT_TRUE(explanation.quotes.was.starts_with("France?"));
    EXPECT_TRUE(explanation.quotes.now.starts_with("Spain?"));
    EXPECT_GT(explanation.tokens, count(request.messages[3].content));  // The unchanged rest is prefilled again.
}

TEST_F(Diagnosis, AnotherAuthorsTextIsNotQuoted) {
    request.messages[1].content = "What is the capital of Spain?";
    request.session = "someone else";
    const Quotes quotes = explain_cold_prefill().quotes;
    EXPECT_EQ(quotes.was, "");
    EXPECT_TRUE(quotes.now.starts_with("Spain?"));
}

TEST_F(Diagnosis, ADateInTheSystemText) {
    request.messages[0].content = std::string(kInstructions) + "Tuesday.";
    const Divergence divergence = send();
    EXPECT_EQ(divergence.cause, Cause::system_text_changed);
    EXPECT_EQ(divergence.message, 0);
}

TEST_F(Diagnosis, ReorderedTools) {
    request.tools = tool_list(kWriteTool, kReadTool);
    EXPECT_EQ(send().cause, Cause::tools_reordered);
}

TEST_F(Diagnosis, RemovedTools) {
    request.tools.clear();
    EXPECT_EQ(send().cause, Cause::tools_changed);
}

TEST_F(Diagnosis, ChangedTemplateVariables) {
    request.variables = R"({"enable_thinking":false})";
    EXPECT_EQ(send().cause, Cause::settings_changed);
}

TEST_F(Diagnosis, ReasoningThatTheClientDropped) {
    request.messages[2].reasoning.reset();
    const Divergence divergence = send();
    EXPECT_EQ(divergence.cause, Cause::reasoning_not_returned);
    EXPECT_EQ(divergence.message, 2);
}

TEST(Explanation, AnEvictionOutranksAnEditButAMissingCheckpointDoesNot) {
    const auto cause = [](Waste fault) {
        const Account account{.known = 100, .computed = 120, .wasted = 100, .fault = fault};
        const Divergence edit{.cause = Cause::history_edited, .token = 100};
        return explanation_of(edit, account, Tokens(120, 'a'), {}, bytewise()).value_or(Explanation{}).cause;
    };
    EXPECT_EQ(cause(Waste::evicted), AnyCause(Waste::evicted));
    EXPECT_EQ(cause(Waste::no_checkpoint), AnyCause(Cause::history_edited));
}

TEST(Explanation, WastingAllOfAPromptCostsExactlyItsTime) {
    for (int tokens = kSlack + 1; tokens < 2000; ++tokens) {
        const Account account{.known = tokens, .computed = tokens, .wasted = tokens, .seconds = 0.105440835};
        const Explanation explanation = explanation_of({}, account, Tokens(tokens), {}, {}).value_or(Explanation{});
        ASSERT_EQ(explanation.seconds, account.seconds) << tokens << " tokens";
    }
}

}  // namespace
}  // namespace reprise::explain
