#pragma once

#include <string_view>

namespace reprise::chat {

// Follows a model's Markdown, to tell a marker that it uses from one that it only mentions.
class Prose {
public:
    void add(std::string_view text) {
        for (const char c : text) {
            backticks_ = c == '`' && (starts_line_ || backticks_ > 0) ? backticks_ + 1 : 0;
            if (backticks_ == 3) is_fenced_ = !is_fenced_;
            starts_line_ = c == '\n' || (starts_line_ && c == ' ');
            last_ = c;
        }
    }

    // These are about the place after the text so far.
    bool starts_line() const { return starts_line_; }
    bool starts_word() const { return last_ == ' ' || last_ == '('; }
    bool is_quoted() const { return is_fenced_ || std::string_view("`\"'{[").find(last_) != std::string_view::npos; }

private:
    int backticks_ = 0;  // Those at the start of the line.
    bool is_fenced_ = false;
    bool starts_line_ = true;
    char last_ = '\n';
};

}  // namespace reprise::chat
