// Splits a streaming reply into reasoning, content and tool calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "chat/call_reader.h"
#include "chat/prose.h"

namespace reprise::chat {

struct ParserOptions {
    std::shared_ptr<const Tools> tools;  // Without them, calls are text.
    CallOptions calls;
    bool is_constrained = false;    // A grammar writes the markers, so only those in their proper place count.
    bool inline_reasoning = false;  // It stays in the content, with its markers.
    bool continues_content = false;
};

// Models drop, double and misplace markers. Where the meaning is clear it is read, and anything else stays text. The
// result does not depend on how the text is cut into pieces.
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
    // The bytes at the start of the last delta's content that are reasoning or its markers, and not yet the answer.
    std::size_t inline_size() const { return inline_size_; }
    // Whether the model has begun a call beyond the one that was allowed.
    bool has_all() const { return calls_ && calls_->has_all(); }
    // Whether a call that was being passed on has turned out unsound. Nothing after it is read.
    bool has_spoiled_call() const { return state_ == State::spoiled; }

private:
    enum class State : std::uint8_t { undecided, reasoning, content, call, after_call, header, spoiled };

    // These remove what they have read from `rest`, and return whether there may be more to read.
    bool advance(std::string_view& rest, Flow flow, Delta& delta);
    bool decide(std::string_view& rest, Flow flow, Delta& delta);
    bool read_header(std::string_view& rest, Flow flow, Delta& delta);
    bool read_text(std::string_view& rest, Flow flow, Delta& delta);
    bool read_call(std::string_view& rest, Flow flow, Delta& delta);
    bool read_after_call(std::string_view& rest, Flow flow, Delta& delta);

    // These read one kind of marker, if `rest` begins with it.
    Fit read_opener(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_closer(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_header_start(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_call_start(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_wrapper(std::string_view& rest, Flow flow, Delta& delta);
    Fit read_calls_in_reasoning(std::string_view& rest, Flow flow, Delta& delta);

    bool has_stray_closer() const;
    void begin_part(State state);
    void add_text(std::string_view text, Delta& delta);
    void add_markup(std::string_view text, Delta& delta);
    void add_content(std::string_view text, Delta& delta);
    void release_blanks(Delta& delta);

    const ReplyFormat* format_ = nullptr;
    ParserOptions options_;
    std::optional<CallReader> calls_;
    State state_ = State::content;
    std::string marker_starts_;
    std::string pending_;
    std::string blanks_;  // They end the content so far, and are dropped if a call follows.
    Prose prose_;         // Of the present part.
    std::size_t inline_size_ = 0;
    std::size_t inline_blanks_ = 0;  // This many of `blanks_` belong to the reasoning.
    bool skip_blanks_ = false;
    bool is_part_empty_ = true;  // But for blanks.
    bool has_reasoned_ = false;
    bool has_content_ = false;
    bool has_called_ = false;
    bool quotes_opener_ = false;
    bool has_stray_tag_ = false;     // After a call's tag that has opened none, only a whole opener counts.
    bool has_garbled_call_ = false;  // What looks like a call after that may be a part of its arguments.
};

// A reply that kept its reasoning in the content gets it back as reasoning, where the template takes no other form.
void split_inline_reasoning(Message& reply, const ReplyFormat& format);

}  // namespace reprise::chat
