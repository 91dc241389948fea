#include "chat/history_mender.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "chat/history_rules.h"
#include "chat/probes.h"

namespace reprise::chat {
namespace {

using Rules = HistoryMender::Rules;

// A rule, and the histories that show whether a template needs it. Each letter is a message: System, User, Assistant,
// an Empty reply, a Call, a call with a Long id, a call with Words beside it, the Result of the last call, and a result
// for anOther.
struct Probe {
    bool Rules::* rule;
    std::string_view shapes;
};

constexpr std::array kProbes = {
    Probe{&Rules::system_as_question, "SU SUAU SUCR"},
    Probe{&Rules::calls_as_text, "UCR UCRAU"},
    Probe{&Rules::results_as_text, "UCR UCRAU"},
    Probe{&Rules::short_ids, "ULR"},
    Probe{&Rules::some_question, "S SCR"},
    Probe{&Rules::question_first, "SCRAU CRAU AU"},
    Probe{&Rules::no_call_last, "UC"},
    Probe{&Rules::alternation, "UU UAAU UCRU UACR UCU"},
    Probe{&Rules::text_apart_from_calls, "UWR"},
    Probe{&Rules::lone_results_as_text, "UO UAO UAOU OU UCRO UCO UCRAO UCRUO UCUR"},
    Probe{&Rules::no_empty_messages, "UEU"},
};

// The history of a shape. Each text is unique, and is added to `texts`.
std::vector<Message> history_of(std::string_view shape, std::vector<std::string>& texts) {
    using namespace probes;
    const auto text = [&] { return texts.emplace_back(kNote + std::to_string(texts.size())); };
    std::vector<Message> messages;
    std::string id;
    for (const char kind : shape) {
        Message& message = messages.emplace_back(say("assistant", ""));
        if (!contains("ECL", {&kind, 1})) message.content = text();
        if (kind == 'S' || kind == 'U') message.role = kind == 'S' ? "system" : "user";
        if (kind == 'R' || kind == 'O') message.role = "tool";
        if (message.role == "tool") message.tool_call_id = kind == 'R' ? id : "200000002";
        if (!contains("CLW", {&kind, 1})) continue;
        id = kind == 'L' ? "call_100000001" : "100000001";
        message.tool_calls = {{id, kTool, std::string("{\"") + kTextKey + "\": \"" + text() + "\"}"}};
    }
    return messages;
}

std::string try_with(const HistoryMender::Render& render, const Conversation& conversation) {
    try {
        return render(conversation);
    } catch (const InvalidInput&) {
        return "";
    }
}

void erase_all(std::string& text, const std::string& part) {
    for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos;) text.erase(at, part.size());
}

}  // namespace

HistoryMender::HistoryMender(const Render& render) : filler_(random_word(24)) {
    probe_fillers(render);
    // A rule stays on if more histories come out whole with it. Some help only together with the next.
    const auto passed = [&](std::string_view shapes) {
        return std::ranges::count_if(split(shapes, ' '), [&](const std::string& it) { return shows_all(it, render); });
    };
    for (const auto& [rule, shapes] : kProbes) {
        const auto before = passed(shapes);
        if (before == std::ssize(split(shapes, ' '))) continue;
        const Rules without = rules_;
        rules_.*rule = true;
        if (passed(shapes) > before) continue;
        if (rule == &Rules::calls_as_text) rules_.results_as_text = true;
        if (passed(shapes) <= before) rules_ = without;
    }
}

// What a template prints for a filler is what it adds to the text of the messages before.
void HistoryMender::probe_fillers(const Render& render) {
    using namespace probes;
    Conversation conversation{.messages = {say("user", kQuestion), say("assistant", kAnswer)},
                              .add_generation_prompt = false};
    for (const char* role : {"user", "assistant"}) {
        const std::string before = try_with(render, conversation);
        conversation.messages.push_back(say(role, filler_.c_str()));
        const std::string with = try_with(render, conversation);
        // A template may print the last reply in another way, so only the text after it is compared.
        const std::string last = conversation.messages.end()[-2].content;
        const std::string tail = after(before, last);
        const std::string longer = after(with, last);
        if (!before.empty() && longer.starts_with(tail) && contains(longer, filler_))
            printed_fillers_.push_back(longer.substr(tail.size()));
        conversation.messages.back().content = kFollowUp;
    }
    printed_fillers_.push_back(filler_);
}

bool HistoryMender::shows_all(std::string_view shape, const Render& render) const {
    std::vector<std::string> texts;
    Conversation conversation{.messages = history_of(shape, texts)};
    const auto mended = [&](const Conversation& it) { return render_by(rules_, it, render); };
    const auto is_whole = [&] {
        const std::string text = try_with(mended, conversation);
        return std::ranges::all_of(texts, [&](const std::string& it) { return contains(text, it); });
    };
    const bool has_calls = shape.find_first_of("CLW") != std::string_view::npos;
    if (!has_calls && !is_whole()) return false;
    conversation.tools = probes::tool_loop().tools;
    return is_whole();
}

std::string HistoryMender::render_by(Rules rules, Conversation conversation, const Render& render) const {
    rules.no_call_last = rules.no_call_last && conversation.add_generation_prompt;
    apply_rules(rules, filler_, conversation.messages);
    std::string text = render(conversation);
    if (!contains(text, filler_)) return text;
    for (const std::string& printed : printed_fillers_) erase_all(text, printed);
    return text;
}

std::string HistoryMender::render(const Conversation& conversation, const Render& render) const {
    try {
        return rules_ == Rules() ? render(conversation) : render_by(rules_, conversation, render);
    } catch (const InvalidInput&) {
        if (filler_.empty()) throw;
        // No probe has foreseen this refusal. Each further try gives the template less to object to.
        Rules rules = rules_;
        for (const auto& more :
             {std::vector{&Rules::lone_results_as_text, &Rules::no_empty_messages, &Rules::alternation},
              std::vector{&Rules::calls_as_text, &Rules::results_as_text}}) {
            for (const auto rule : more) rules.*rule = true;
            const auto mended = [&](const Conversation& it) { return render_by(rules, it, render); };
            if (std::string text = try_with(mended, conversation); !text.empty()) return text;
        }
        throw;
    }
}

}  // namespace reprise::chat
