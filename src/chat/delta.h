#pragma once

#include <string>
#include <vector>

#include "chat/conversation.h"

namespace reprise::chat {

// Part of a tool call. Only the first has an id and a name.
struct CallPiece : ToolCall {
    int index = 0;

    bool begins() const { return !name.empty(); }
};

// The text and tool calls that a step adds to a reply.
struct Delta {
    std::string reasoning;
    std::string content;
    std::vector<CallPiece> calls;

    bool empty() const { return reasoning.empty() && content.empty() && calls.empty(); }

    std::string& arguments(int index) {
        if (calls.empty() || calls.back().index != index) calls.emplace_back().index = index;
        return calls.back().arguments;
    }

    Delta& operator+=(const Delta& more) {
        reasoning += more.reasoning;
        content += more.content;
        for (const CallPiece& piece : more.calls) {
            if (piece.begins()) {
                calls.push_back(piece);
            } else {
                arguments(piece.index) += piece.arguments;
            }
        }
        return *this;
    }

    // Converts the sum of a reply's deltas to a message.
    Message message() const {
        return {.role = "assistant",
                .content = content,
                .reasoning = reasoning.empty() ? std::nullopt : std::optional(reasoning),
                .tool_calls = {calls.begin(), calls.end()}};
    }
};

}  // namespace reprise::chat
