#include "chat/billing_header.h"

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kHeader = "x-anthropic-billing-header:";

// By pairs rather than to the end of the line: proxies join the system blocks with nothing between them.
std::string_view after_pairs(std::string_view text) {
    for (;;) {
        take(text, text.find_first_not_of(" ;"));
        const std::size_t key = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-");
        if (key == std::string_view::npos || text[key] != '=') break;
        take(text, text.find_first_of(";\r\n"));
    }
    take(text, text.find_first_not_of("\r\n"));
    return text;
}

bool has_header(const Message& message) {
    return message.role == "system" && trim_left(message.content).starts_with(kHeader);
}

}  // namespace

void drop_billing_header(Conversation& conversation) {
    std::vector<Message> kept;
    for (Message& message : conversation.messages) {
        if (has_header(message)) {
            message.content = std::string(after_pairs(trim_left(message.content).substr(kHeader.size())));
            if (message.content.empty() && conversation.messages.size() > 1) continue;
        }
        kept.push_back(std::move(message));
    }
    conversation.messages = std::move(kept);
}

}  // namespace reprise::chat
