#include "explain/newcomer.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::explain {
namespace {

// A shorter question may recur by chance.
constexpr std::size_t kTellingQuestion = 12;
constexpr std::size_t kSmallChange = 64;  // In bytes.

bool was_delegated(const Profile& now, const Trace& earlier) {
    const int question = now.first_turn();
    return question < count(now.messages) && std::ranges::count(earlier.tasks, now.messages[question].turn) > 0;
}

// A request for a title or for memories repeats a conversation's question, amid other text or for another purpose.
bool is_about(const Profile& now, std::string_view text, const Trace& earlier) {
    const Profile& other = earlier.profile;
    if (other.question.size() < kTellingQuestion || earlier.kind == Cause::side_request) return false;
    const std::size_t place = text.find(other.question);
    if (place == std::string_view::npos) return false;
    const std::string_view before = text.substr(0, place);
    const bool is_quoted = !trim(before).empty() &&
                           (before.ends_with('\n') || contains(":>\"", trim(before).substr(trim(before).size() - 1)));
    if (!now.has_tools)
        return (is_quoted && now.question != other.question) || (other.has_tools && !now.resembles(other));
    return now.origin.is_agent && now.has_replies() && !now.resembles(other);
}

bool is_same_agent(const Profile& now, const Profile& other) {
    return now.has_tools && now.tool_set == other.tool_set && now.resembles(other);
}

bool is_same_thread(const Profile& now, const Profile& other) {
    return now.author == other.author && now.origin.thread == other.origin.thread &&
           now.origin.program == other.origin.program;
}

Cause identify_agents_newcomer(const Profile& now, std::span<const Trace* const> earlier) {
    if (!now.has_tools) return Cause::side_request;
    const auto with_tools = [&](const Trace* it) { return it->profile.has_tools && is_same_thread(now, it->profile); };
    const bool has_thread = !now.origin.thread.empty();
    // The same session begins again, as after a summary or an edit of its first question.
    if (has_thread && std::ranges::any_of(earlier, with_tools)) return Cause::unknown;
    const auto like = std::ranges::find_if(earlier, [&](const Trace* it) { return is_same_agent(now, it->profile); });
    if (like != earlier.end())
        return (*like)->kind == Cause::sub_agent && !has_thread ? Cause::sub_agent : Cause::new_session;
    const auto is_like = [&](const Trace* it) { return it->profile.has_tools && now.resembles(it->profile); };
    if (std::ranges::any_of(earlier, is_like)) return Cause::new_session;
    // A program that names no sessions shows a sub-agent only by its other system text.
    return std::ranges::any_of(earlier, with_tools) ? Cause::sub_agent : Cause::new_conversation;
}

}  // namespace

Cause identify_newcomer(const Profile& now, std::string_view text, std::span<const Trace* const> earlier) {
    const auto any = [&](const auto& holds) {
        return std::ranges::any_of(earlier, [&](const Trace* it) { return holds(*it); });
    };
    if (now.origin.purpose == chat::Purpose::sub_agent || any([&](const Trace& it) { return was_delegated(now, it); }))
        return Cause::sub_agent;
    if (subject_of_side_request(now, text, earlier) != nullptr) return Cause::side_request;
    if (now.origin.is_agent) return identify_agents_newcomer(now, earlier);
    const auto has_same_system = [&](const Trace& it) {
        return now.system == it.profile.system &&
               std::ranges::equal(std::span(now.messages).first(now.system),
                                  std::span(it.profile.messages).first(now.system), {}, &Gist::hash, &Gist::hash);
    };
    // Agents of one program share much of their text, so with tools only a small change counts as one.
    const auto is_version = [&](const Trace& it) {
        if (now.system == 0 || !now.resembles(it.profile)) return false;
        const auto [least, most] = std::minmax(now.messages[0].bytes, it.profile.messages[0].bytes);
        return !now.has_tools || most - least <= kSmallChange;
    };
    if (!any(has_same_system) && any(is_version)) return Cause::system_text_changed;
    return any([&](const Trace& it) { return is_same_agent(now, it.profile); }) ? Cause::new_session
                                                                                : Cause::new_conversation;
}

const Trace* subject_of_side_request(const Profile& now, std::string_view text, std::span<const Trace* const> earlier) {
    const auto found = std::ranges::find_if(earlier, [&](const Trace* it) { return is_about(now, text, *it); });
    return found == earlier.end() ? nullptr : *found;
}

const Trace* preceding_compaction(const Profile& now, std::span<const Trace* const> earlier) {
    const auto last = std::ranges::find_if(earlier, [&](const Trace* it) {
        const bool is_beside = it->kind == Cause::side_request || it->kind == Cause::sub_agent;
        return is_same_thread(now, it->profile) && (it->profile.asks_for_summary || !is_beside);
    });
    if (last == earlier.end() || !(*last)->profile.asks_for_summary) return nullptr;
    return !now.origin.thread.empty() || is_same_agent(now, (*last)->profile) ? *last : nullptr;
}

}  // namespace reprise::explain
