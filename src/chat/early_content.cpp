#include "chat/early_content.h"

#include <utility>

#include "base/text.h"
#include "chat/probes.h"

namespace reprise::chat {

EarlyContent::EarlyContent(const std::function<std::string(const Conversation&)>& try_render)
    : fence_(random_word(24)) {
    using namespace probes;
    Conversation conversation = tool_loop();
    conversation.messages[1].content = kAnswer;
    const std::string text = try_render(conversation);
    const std::string head = between(text, kQuestion, kTool);
    if (contains(after(text, kResult), kAnswer) && contains(head, "<")) lead_ = head.substr(head.rfind('<'));
}

void EarlyContent::hide(Conversation& conversation) const {
    for (Message& message : conversation.messages) {
        if (lead_.empty() || !message.recalled || message.tool_calls.empty() || message.content.empty()) continue;
        message.tool_calls.front().name.insert(0, fence_ + std::exchange(message.content, {}) + fence_);
    }
}

std::string EarlyContent::place(std::string rendered) const {
    if (lead_.empty() || !contains(rendered, fence_)) return rendered;
    std::string whole;
    std::string_view rest = rendered;
    const auto take_to_fence = [&] {
        const std::string_view part = take(rest, rest.find(fence_));
        take(rest, fence_.size());
        return part;
    };
    while (!rest.empty()) {
        whole += take_to_fence();
        const std::string_view content = take_to_fence();
        // A result repeats the name.
        if (whole.ends_with(lead_)) whole.insert(whole.size() - lead_.size(), content);
    }
    return whole;
}

}  // namespace reprise::chat
