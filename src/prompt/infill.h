// The prompt for filling a gap in a file, laid out as llama-server does it.
#pragma once

#include <string>
#include <vector>

#include "engine/vocabulary.h"

namespace reprise::prompt {

struct Gap {
    struct File {
        std::string name;
        std::string text;
    };

    Tokens prefix;
    Tokens begun;  // The end of the prefix, which is never cut.
    Tokens suffix;
    std::vector<File> others;
};

struct InfillRoom {
    int own_file = 0;  // Three quarters of it are for the prefix.
    int others = 0;
    bool suffix_first = false;
};

// The vocabulary must have the three tokens around a gap. What does not fit is cut at the end that is far from it.
Tokens infill_tokens(const engine::Vocabulary& vocabulary, const Gap& gap, const InfillRoom& room);

}  // namespace reprise::prompt
