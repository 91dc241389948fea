// Parts a reply's reasoning from its content, while it streams.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::chat {

struct Delta {
    std::string reasoning;
    std::string content;

    bool empty() const { return reasoning.empty() && content.empty(); }
    Delta& operator+=(const Delta& more) {
        reasoning += more.reasoning;
        content += more.content;
        return *this;
    }
};

// How a model marks its reasoning. Harmony has a header before each part of a reply instead.
struct ReplyFormat {
    std::string_view open;
    std::string_view close;
    bool harmony = false;

    static ReplyFormat of_template(std::string_view source);
    // The parser needs to see these, even where they are control tokens.
    std::vector<std::string_view> markers() const;
};

// The result does not depend on how the text is cut into pieces.
class ReplyParser {
public:
    // Passes everything on as content.
    ReplyParser() = default;
    // The end of `prompt` may have opened the reasoning already.
    ReplyParser(const ReplyFormat& format, std::string_view prompt);

    Delta feed(std::string_view text);
    Delta finish();

private:
    enum class State : std::uint8_t { undecided, reasoning, content, header };

    bool advance(Delta& delta);
    bool decide();
    bool read_header();
    bool pass_until(std::string_view marker, std::string& out);

    ReplyFormat format_;
    State state_ = State::content;
    bool skip_blanks_ = false;
    std::string pending_;
};

}  // namespace reprise::chat
