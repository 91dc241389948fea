#include "chat/call_probe.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "chat/json.h"
#include "chat/markup.h"
#include "chat/probes.h"
#include "chat/reply_parser.h"
#include "chat/template.h"

namespace reprise::chat {
namespace {

using namespace probes;
using Syntax = CallFormat::Syntax;

// What the template prints from the end of the question to the end of the reply.
std::string print_reply(const Template& chat_template, Conversation conversation) {
    conversation.messages.resize(2);
    conversation.add_generation_prompt = false;
    return after(chat_template.try_render(conversation), kQuestion);
}

// The markup that precedes the first call's name, but not a plain answer.
std::string opening(std::string head, const std::string& answer_head, const ReplyFormat& reasoning) {
    std::size_t shared = std::ranges::mismatch(head, answer_head).in1 - head.begin();
    // Two tags may begin alike.
    const std::size_t bracket = head.substr(0, shared).find_last_of("<>[]");
    if (bracket != std::string::npos && (head[bracket] == '<' || head[bracket] == '[')) shared = bracket;
    head.erase(0, shared);
    return std::string(trim_left(contains(head, reasoning.close) ? after(head, reasoning.close) : head));
}

// The opener with each of its tags left out, or written twice.
std::vector<Pattern> damaged_forms(const std::string& open) {
    std::vector<Pattern> forms;
    std::size_t at = 0;
    for (const std::string& tag : tags_in(open)) {
        at = open.find(tag, at);
        if (!tag.ends_with('>') && !tag.ends_with(']')) continue;
        forms.emplace_back(std::string(open).insert(at, tag));
        if (Pattern without(std::string(open).erase(at, tag.size())); !without.empty())
            forms.push_back(std::move(without));
        at += tag.size();
    }
    return forms;
}

// A word between two tags, as in <|close|>call<|sep|>, makes one closer with them.
std::vector<Pattern> closers_in(const std::string& close) {
    std::vector<std::string> closers;
    bool joins = false;
    for (const std::string& piece : pieces_of(close)) {
        const bool is_word = !closers.empty() && std::ranges::all_of(piece, is_letter_or_digit);
        if (std::exchange(joins, is_word) || is_word) {
            closers.back() += piece;
        } else if (is_tag(piece)) {
            closers.push_back(piece);
        } else {
            for (const char* bracket : {"}", "]", "```"}) {
                if (contains(piece, bracket)) closers.emplace_back(bracket);
            }
        }
    }
    return {closers.begin(), closers.end()};
}

std::size_t size_of_closers(const CallFormat& format, std::string_view text) {
    std::size_t size = 0;
    for (Match match; (match = match_first(format.closers, text.substr(size), Flow::complete)).fit == Fit::yes;)
        size += match.size;
    return size;
}

// A call in JSON may lie in an object of its own. A model need not write the id that its template prints there.
std::vector<Pattern> ends_of(const CallFormat& format) {
    const std::string& close = format.close.sample();
    if (format.syntax == Syntax::tagged) {
        const std::string shared = format.next.sample().substr(0, size_of_closers(format, format.next.sample()));
        return {shared.empty() && !format.closers.empty() ? format.closers.front() : Pattern(shared)};
    }
    const std::string wrapper = close.substr(0, close.substr(0, close.find('<')).find('}') + 1);
    return {Pattern(wrapper), Pattern(wrapper.empty() ? "" : "}")};
}

void add_forms_to_parse(CallFormat& format) {
    format.damaged_opens = damaged_forms(format.open.sample());
    format.closers = closers_in(format.close.sample());
    format.ends = ends_of(format);
    std::string_view next = format.next.sample();
    take(next, match_first(format.ends, next, Flow::complete).size);
    format.reopen = Pattern(next.substr(size_of_closers(format, next)));
    format.tags = tags_in(format.markup());
}

bool prints_cdata(const Template& chat_template) {
    Conversation conversation = tool_loop();
    conversation.messages[1].tool_calls.front().arguments = to_text({{kTextKey, "<&\n"}});
    return contains(print_reply(chat_template, conversation), "<![CDATA[");
}

// Fills in what stands between a call's name and its last value. Returns what ends the arguments after that value.
std::string read_arguments(const std::string& call, CallFormat& format) {
    const std::string name_to_key = between(call, kTool, kTextKey);
    const std::string key_to_text = between(call, kTextKey, kArgument);
    if (name_to_key == "(") {
        format.syntax = Syntax::python;
        return ")";
    }
    if (const std::size_t brace = name_to_key.rfind('{'); brace != std::string::npos) {
        format.after_name = Pattern(name_to_key.substr(0, brace));
        if (key_to_text.starts_with(':')) {
            format.syntax = Syntax::gemma;
            format.quote = trim(key_to_text.substr(1));
        }
        return "}";
    }
    const std::string text_to_key = between(call, kArgument, kNumberKey);
    const auto differs = std::ranges::mismatch(std::views::reverse(name_to_key), std::views::reverse(text_to_key));
    std::string key_open(differs.in1.base(), name_to_key.end());
    key_open.erase(0, key_open.rfind('<'));
    format.syntax = Syntax::tagged;
    format.after_name = Pattern(name_to_key.substr(0, name_to_key.size() - key_open.size()));
    format.key_open = Pattern(key_open);
    format.key_closes = {Pattern(key_to_text), Pattern(between(call, kNumberKey, std::to_string(kNumber)))};
    // Kimi K3 names the value's type.
    if (const std::string typed = format.key_closes[1].sample(); contains(typed, "number")) {
        for (const char* type : {"boolean", "array", "object", "null"})
            format.key_closes.emplace_back(between(typed, "", "number") + type + after(typed, "number"));
    }
    format.value_close = text_to_key.substr(0, text_to_key.size() - key_open.size());
    format.padded = key_to_text.ends_with('\n') && format.value_close.starts_with('\n');
    return format.value_close;
}

// Checks the format by parsing a rendered call. It uses other names, in case a marker has absorbed the probe's.
bool reads_back(const Template& chat_template, const ReplyFormat& format, const std::string& open) {
    Conversation conversation = tool_loop();
    const Json arguments = {{"first", "one two"}, {"second", 3}};
    ToolCall& call = conversation.messages[1].tool_calls.front();
    call.name = kSecondTool;
    call.arguments = to_text(arguments);
    const std::string reply = print_reply(chat_template, conversation);
    ReplyParser parser(format, "", {.tools = std::make_shared<Tools>(conversation.tools)});
    const Delta read = parser.read_all(open + after(reply, open));
    return read.calls.size() == 1 && read.calls[0].name == call.name &&
           try_parse_json(read.calls[0].arguments) == arguments;
}

}  // namespace

std::optional<CallFormat> probe_calls(const Template& chat_template, const ReplyFormat& reasoning) {
    Conversation answered = tool_loop();
    answered.messages[1] = say("assistant", kAnswer);
    const std::string one = print_reply(chat_template, tool_loop());
    const std::string number = std::to_string(kNumber);
    if (!chat_template.prints_calls() || !contains(one, number)) return std::nullopt;

    CallFormat format;
    format.open = Pattern(opening(between(one, "", kTool), print_reply(chat_template, answered), reasoning));
    format.cdata = prints_cdata(chat_template);
    const std::string end = read_arguments(one, format);
    if (format.open.empty() || trim(end).empty()) return std::nullopt;
    const auto after_arguments = [&](const std::string& text) {
        const std::string rest = after(after(text, number), trim(end));
        const std::string_view blanks = std::string_view(end).substr(trim_right(end).size());
        return rest.substr(rest.starts_with(blanks) ? blanks.size() : 0);
    };
    format.close = Pattern(after_arguments(one));
    if (chat_template.prints_parallel_calls())
        format.next = Pattern(between(after_arguments(print_reply(chat_template, tool_loop(true))), "", kSecondTool));
    add_forms_to_parse(format);

    ReplyFormat whole = reasoning;
    whole.calls = format;
    return reads_back(chat_template, whole, format.open.sample()) ? whole.calls : std::nullopt;
}

}  // namespace reprise::chat
