// Splits a streaming reply into reasoning, content and tool calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "chat/call_reader.h"

namespace reprise::chat {

struct ParserOptions {
    std::shared_ptr<const Tools> tools;  // Without them, calls are text.
    bool single_call = false;
    bool calls_end_reasoning = true;  // Models may forget to close the reasoning before a call.
    bool inline_reasoning = false;    // It stays in the content, with its markers.
    bool continues_content = false;
};

// The result does not depend on how the text is cut into pieces.
class ReplyParser {
public:
    // Passes everything on as content.
    ReplyParser() = default;
    // The format is not owned, and must outlive this. The end of `prompt` may have opened the reasoning already.
    ReplyParser(const ReplyFormat& format, std::string_view prompt, ParserOptions options = {});

    Delta feed(std::string_view text, Flow flow = Flow::open);
    Delta read_all(std::string_view text) { return feed(text, Flow::complete); }

    bool is_reasoning() const { return state_ == State::reasoning; }
    // Before any text: whether the prompt leaves the model free to start reasoning.
    bool may_reason() const { return !has_reasoned_ && (state_ == State::undecided || state_ == State::header); }
    // Whether there has been a block of reasoning, even an empty one in the prompt.
    bool has_reasoned() const { return has_reasoned_; }
    // Whether the model has begun a call beyond the one that was allowed.
    bool has_all() const { return calls_ && calls_->has_all(); }

private:
    enum class State : std::uint8_t { undecided, reasoning, content, calls, header, harmony_call };

    // These remove what they have read from `rest`, and return whether there may be more to read.
    bool advance(std::string_view& rest, Flow flow, Delta& delta);
    bool decide(std::string_view& rest, Flow flow, Delta& delta);
    bool read_header(std::string_view& rest, Flow flow, Delta& delta);
    bool read_text(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_marker(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_call(std::string_view& rest, Flow flow, Delta& delta);

    void begin_reasoning();
    void add_text(std::string_view text, Delta& delta);
    void add_markup(std::string_view text, Delta& delta);
    void add_content(std::string_view text, Delta& delta);

    const ReplyFormat* format_ = nullptr;
    ParserOptions options_;
    std::optional<CallReader> calls_;
    State state_ = State::content;
    std::string marker_starts_;
    std::string pending_;
    std::string blanks_;  // They end the content so far, and are dropped if a call follows.
    bool skip_blanks_ = false;
    bool has_reasoned_ = false;
    bool has_content_ = false;
    bool has_called_ = false;
    int harmony_calls_ = 0;
};

}  // namespace reprise::chat
