#include "chat/late_system.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/probes.h"

namespace reprise::chat {
namespace {

using namespace probes;

bool is_system(const Message& message) { return message.role == "system"; }

bool renders_in_place(const LateSystem::Render& try_render) {
    Conversation conversation{.messages = {say("system", "S"), say("user", kQuestion)}};
    const std::string start = between(try_render(conversation), "", kQuestion);
    conversation.messages.insert(conversation.messages.end(), {say("system", kNote), say("assistant", kAnswer),
                                                               say("system", kResult), say("user", kFollowUp)});
    const std::string text = try_render(conversation);
    return text.starts_with(start + kQuestion) && contains(between(text, kQuestion, kAnswer), kNote) &&
           contains(between(text, kAnswer, kFollowUp), kResult);
}

// Moves tool results ahead of any system message that would separate them from their call.
void let_results_pass(std::vector<Message>& messages) {
    for (auto call = messages.begin(); call != messages.end(); ++call) {
        if (call->tool_calls.empty()) continue;
        const auto end = std::find_if(call + 1, messages.end(),
                                      [](const Message& it) { return it.role != "tool" && !is_system(it); });
        std::stable_partition(call + 1, end, std::not_fn(is_system));
    }
}

// Joins system messages that follow each other.
std::vector<Message> gather(std::vector<Message> messages) {
    std::vector<Message> gathered;
    for (Message& message : messages) {
        if (!gathered.empty() && is_system(gathered.back()) && is_system(message)) {
            append_paragraph(gathered.back().content, message.content);
        } else {
            gathered.push_back(std::move(message));
        }
    }
    return gathered;
}

// Merges each late system message into a neighbour, since a user message of its own would count as a new question.
std::vector<Message> fold(std::vector<Message> messages) {
    std::vector<Message> folded;
    bool awaits_user = false;
    for (Message& message : messages) {
        const bool late = is_system(message) && !folded.empty();
        const bool joins = late ? folded.back().role != "assistant" : awaits_user && message.role == "user";
        awaits_user = late && !joins;
        if (awaits_user) message.role = "user";
        if (joins) {
            append_paragraph(folded.back().content, message.content);
        } else {
            folded.push_back(std::move(message));
        }
    }
    return folded;
}

std::vector<std::size_t> positions_of(std::string_view part, std::string_view text) {
    std::vector<std::size_t> positions;
    for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) positions.push_back(at);
    return positions;
}

}  // namespace

LateSystem::LateSystem(const Render& try_render, const std::string& role) : native_(renders_in_place(try_render)) {
    const std::string text =
        try_render({.messages = {say("user", kQuestion), say("assistant", kAnswer), say("user", kFollowUp),
                                 say("assistant", "A"), say("user", "U")}});
    const std::string to_user = between(text, kAnswer, kFollowUp);
    const std::string to_reply = between(text, kQuestion, kAnswer);
    const std::size_t bracket = to_user.rfind(">user");
    const std::size_t tag = to_user.rfind('<', bracket);
    if (bracket == std::string::npos || tag == std::string::npos) return;
    const std::string opener = to_user.substr(tag, bracket + 1 - tag);
    if (!contains(to_reply, opener)) return;
    opener_ = opener;
    head_ = opener + role + after(to_user, opener + "user");
    tail_ = between(to_reply, "", opener);
}

std::string LateSystem::render(Conversation conversation, const Render& render) const {
    std::vector<Message>& messages = conversation.messages;
    let_results_pass(messages);
    if (messages.empty() || std::none_of(messages.begin() + 1, messages.end(), is_system) || native_) {
        return render(conversation);
    }
    messages = gather(std::move(messages));
    if (std::optional<std::string> text = insert_blocks(conversation, render)) return std::move(*text);
    messages = fold(std::move(messages));
    return render(conversation);
}

// Renders the conversation without its late system messages, and inserts them as text. A second rendering, with a
// sentinel in each preceding message, shows the message opener before which each belongs.
std::optional<std::string> LateSystem::insert_blocks(Conversation conversation, const Render& render) const {
    if (opener_.empty()) return std::nullopt;
    std::vector<std::string> notes;
    const std::string prefix_hash = random_word(24);
    const std::vector<Message> all = std::exchange(conversation.messages, {});
    Conversation anchored = conversation;
    for (const Message& message : all) {
        if (is_system(message) && !anchored.messages.empty()) {
            notes.emplace_back(trim(message.content));
            anchored.messages.back().content += prefix_hash;
        } else {
            conversation.messages.push_back(message);
            anchored.messages.push_back(message);
        }
    }
    std::string text = render(conversation);
    if (notes.empty()) return text;
    const std::string map = render(anchored);
    const std::vector<std::size_t> anchors = positions_of(prefix_hash, map);
    const std::vector<std::size_t> mapped = positions_of(opener_, map);
    std::vector<std::size_t> openers = positions_of(opener_, text);
    if (anchors.size() != notes.size() || mapped.size() != openers.size()) return std::nullopt;
    openers.push_back(text.size());

    std::string whole;
    std::size_t copied = 0;
    for (std::size_t i = 0; i < notes.size(); ++i) {
        const std::size_t place = openers[std::ranges::upper_bound(mapped, anchors[i]) - mapped.begin()];
        whole.append(text, copied, place - copied).append(head_).append(notes[i]).append(tail_);
        copied = place;
    }
    return whole.append(text, copied);
}

}  // namespace reprise::chat
