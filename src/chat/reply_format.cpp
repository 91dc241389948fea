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
                                .closes = {Pattern()}}};
}

// Many templates never print reasoning, so a probe cannot find its markers.
ReplyFormat reasoning_named_in(std::string_view text) {
    const std::vector<ReplyFormat> known = {
        {.open = "<think>", .close = "</think>"},
        {.open = "<|channel>thought", .close = "<channel|>"},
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
    for (const ReplyFormat& format : known) {
        if (contains(text, format.close)) return format;
    }
    return known.front();  // Some thinking models have a template that never mentions it.
}

}  // namespace

ReplyFormat ReplyFormat::of(const Template& chat_template) {
    if (contains(chat_template.source(), "<|channel|>")) return harmony_format();
    const std::string text = chat_template.try_render(probes::reasoned_tool_loop());
    ReplyFormat format = reasoning_named_in(chat_template.source() + text);
    const std::string rest = probes::between(probes::after(text, probes::kAnswer), format.close, probes::kArgument);
    format.bridge = rest.substr(0, rest.find_first_not_of(kBlanks));
    format.calls = probe_calls(chat_template, format);
    return format;
}

std::string ReplyFormat::reasoning_markup() const {
    std::string markup = open + close;
    for (const std::string& wrapper : wrappers) markup += wrapper;
    return markup;
}

std::string ReplyFormat::call_markup() const {
    if (!calls) return "";
    std::string markup = calls->quote + calls->value_close;
    for (const auto& patterns : {std::vector{calls->open, calls->after_name, calls->key_open}, calls->nexts,
                                 calls->closes, calls->key_closes}) {
        for (const Pattern& pattern : patterns) markup += pattern.sample();
    }
    return markup;
}

}  // namespace reprise::chat
