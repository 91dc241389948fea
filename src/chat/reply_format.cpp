#include "chat/reply_format.h"

#include "base/text.h"
#include "chat/call_probe.h"
#include "chat/probes.h"
#include "chat/template.h"

namespace reprise::chat {
namespace {

ReplyFormat harmony_format() {
    return {.open = "<|channel|>analysis<|message|>",
            .close = "<|end|>",
            .bridge = "<|start|>assistant",
            .harmony = true,
            .answer_open = "<|channel|>final<|message|>",
            .call_starts = {"<|channel|>commentary", "<|start|>assistant to"},
            .call_trigger = "<|channel|>commentary to",
            .calls = CallFormat{.open = Pattern("<|channel|>commentary to=functions."),
                                .after_name = Pattern(" <|constrain|>json<|message|>"),
                                .ends = {Pattern()}}};
}

const std::vector<ReplyFormat>& known_reasoning() {
    static const std::vector<ReplyFormat> kKnown = {
        {.open = "<think>", .close = "</think>"},
        {.open = "<|channel>thought", .close = "<channel|>", .open_tag = "<|channel>"},
        {.open = "[THINK]", .close = "[/THINK]"},
        {.open = "<seed:think>", .close = "</seed:think>"},
        {.open = "<think:opensource>", .close = "</think:opensource>"},
        {.open = "<mm:think>", .close = "</mm:think>", .wrappers = {"</mm:think>"}},
        {.open = "Here are my reasoning steps:",
         .close = "[BEGIN FINAL RESPONSE]",
         .wrappers = {"[END FINAL RESPONSE]"}},
        {.open = "<|START_THINKING|>",
         .close = "<|END_THINKING|>",
         .wrappers = {"<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"}},
        {.open = "<|open|>think<|sep|>",
         .close = "<|close|>think<|sep|>",
         .wrappers = {"<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"}},
        {.open = "<|think|>", .close = "<|end|><|begin|>assistant", .wrappers = {"<|content|>"}},
    };
    return kKnown;
}

// A template may mention other models' markers, so what it prints around a reply counts first. Many templates never
// print reasoning, though. Those name its markers in their system text, or only in the code that strips it.
ReplyFormat reasoning_of(const Template& chat_template, const std::string& reasoned) {
    using namespace probes;
    const std::string unreasoned =
        chat_template.try_render({.messages = {say("user", kQuestion)}, .variables = R"({"enable_thinking": false})"});
    for (const std::string& text :
         {between(reasoned, kAnswer, kArgument), after(unreasoned, kQuestion), reasoned, chat_template.source()}) {
        for (const ReplyFormat& format : known_reasoning()) {
            if (contains(text, format.close)) return format;
        }
    }
    ReplyFormat usual = known_reasoning().front();  // Some thinking models have a template that never mentions it.
    usual.is_in_template = false;
    return usual;
}

}  // namespace

ReplyFormat ReplyFormat::of(const Template& chat_template) {
    if (chat_template.is_harmony()) return harmony_format();
    const std::string text = chat_template.try_render(probes::reasoned_tool_loop());
    ReplyFormat format = reasoning_of(chat_template, text);
    if (format.open_tag.empty()) format.open_tag = format.open;
    const std::string rest = probes::between(probes::after(text, probes::kAnswer), format.close, probes::kArgument);
    format.bridge = rest.substr(0, rest.find_first_not_of(kBlanks));
    format.calls = probe_calls(chat_template, format);
    return format;
}

std::string ReplyFormat::reasoning_markup() const {
    std::string markup = open + close + (harmony ? bridge : "");
    for (const std::string& wrapper : wrappers) markup += wrapper;
    return markup;
}

std::string CallFormat::markup() const {
    std::string all = quote + value_close;
    for (const auto& patterns : {std::vector{open, after_name, key_open, next, close}, key_closes}) {
        for (const Pattern& pattern : patterns) all += pattern.sample();
    }
    return all;
}

std::string ReplyFormat::call_markup() const { return calls ? calls->markup() : ""; }

}  // namespace reprise::chat
