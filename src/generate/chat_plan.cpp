#include "generate/chat_plan.h"

#include "chat/call_phrases.h"

namespace reprise::generate {
namespace {

Tokens as_phrases(const std::vector<std::string>& texts, const engine::Vocabulary& vocabulary) {
    Tokens tokens;
    for (const std::string& text : texts) {
        std::ranges::copy(vocabulary.tokenize_rest(text), std::back_inserter(tokens));
        tokens.push_back(speculation::kEndOfPhrase);
    }
    return tokens;
}

}  // namespace

ReplyPlan plan_chat_reply(const ChatRequest& request, ReplySettings settings, const prompt::ChatStyle& style,
                          const engine::Vocabulary& vocabulary) {
    const chat::Conversation& conversation = request.conversation;
    const std::string tools = conversation.callable_tools();
    if (request.describes_other_tools && settings.demands.tool_choice == grammar::ToolChoice::automatic) {
        // A grammar holds calls to the tools that are left, and the parser bars any that begin in another way.
        // With none left, no call may begin.
        settings.demands.strict_calls = true;
        if (tools.empty()) settings.demands.tool_choice = grammar::ToolChoice::none;
    }
    const bool continues = conversation.continues_reply();
    const bool parses = request.parses_reply;
    const bool may_call = !tools.empty() && settings.demands.tool_choice != grammar::ToolChoice::none;
    ReplyPlan plan{.shown_controls = may_call ? style.all_markup : style.reasoning_markup,
                   .rules = {.constraint = style.compiler.compile(
                                 settings.demands, tools,
                                 continues ? std::optional(conversation.messages.back().content) : std::nullopt)}};
    if (!plan.rules.constraint) plan.rules.call_constraint = style.compiler.compile_calls(settings.demands, tools);
    if (plan.rules.constraint || plan.rules.call_constraint) plan.rules.letters = style.compiler.letters();
    if (may_call && style.format.calls)
        plan.phrases = as_phrases(chat::call_phrases(*style.format.calls, tools), vocabulary);
    plan.parser = {style.format,
                   request.prompt_text,
                   {.tools = may_call && parses ? std::make_shared<chat::Tools>(tools) : nullptr,
                    .calls = {.is_single = !settings.demands.parallel_calls, .streams = settings.streams_calls},
                    .is_constrained = plan.rules.constraint || plan.rules.call_constraint,
                    .inline_reasoning = !settings.reasoning.split || !parses,
                    .continues_content = continues}};
    plan.rules.add_for_chat(settings, style.format, plan.parser, vocabulary);
    if (continues && settings.repeats_beginning) {
        const chat::Message& begun = conversation.messages.back();
        plan.given = {.reasoning = begun.reasoning.value_or(""), .content = begun.content};
    }
    return plan;
}

}  // namespace reprise::generate
