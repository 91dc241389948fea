// What a request says about who sends it, and why. None of it is checked, so it never decides a scope.
#pragma once

#include <cstdint>
#include <string>

namespace reprise::chat {

enum class Purpose : std::uint8_t { unstated, sub_agent, compaction };

struct Origin {
    std::string program;    // The first name in its User-Agent.
    bool is_agent = false;  // It is a coding agent that we know, whose user cannot choose how it builds prompts.
    std::string person;     // The end user that it names, who stays the same from one session to the next.
    std::string thread;     // The session that its headers name.
    Purpose purpose = Purpose::unstated;
};

}  // namespace reprise::chat
