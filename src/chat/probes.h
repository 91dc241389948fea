// Synthetic conversations, which are rendered to find out what a template does.
#pragma once

#include <string>
#include <string_view>

#include "chat/conversation.h"

namespace reprise::chat::probes {

// Texts that no template has, and that none would escape or trim.
inline constexpr const char* kQuestion = "QZXquestion";
inline constexpr const char* kAnswer = "JZXanswer";
inline constexpr const char* kFollowUp = "VZXfollowup";
inline constexpr const char* kNote = "HZXnote";
inline constexpr const char* kArgument = "KZXargument";
inline constexpr const char* kSecondArgument = "XZXargument";
inline constexpr const char* kResult = "WZXresult";
inline constexpr const char* kTool = "fzxtool";
inline constexpr const char* kSecondTool = "gzxtool";
inline constexpr const char* kTextKey = "azxkey";
inline constexpr const char* kNumberKey = "bzxkey";
inline constexpr int kNumber = 86420;

inline Message say(const char* role, const char* text) { return {.role = role, .content = text}; }

// A question, a reply with one or two calls, and their results.
Conversation tool_loop(bool two_calls = false);
// The same, with kAnswer as the reasoning before the call.
Conversation reasoned_tool_loop();

// These go by the first occurrence, and are empty if there is none.
std::string after(std::string_view text, std::string_view mark);
std::string between(std::string_view text, std::string_view first, std::string_view second);

}  // namespace reprise::chat::probes
