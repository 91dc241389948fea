#pragma once

#include <memory>
#include <variant>

#include "chat/delta.h"
#include "chat/loose_json.h"
#include "chat/tagged_arguments.h"

namespace reprise::chat {

struct CallOptions {
    bool is_single = false;  // Reading stops where a second call begins.
    bool streams =
        false;  // A long call is passed on while it is written. Any other waits until it is known to be sound.
};

// Reads tool calls, one at a time. Each method removes what it has read from `rest`.
class CallReader {
public:
    // Where a call may begin.
    struct Place {
        bool follows_call = false;
        bool is_quoted = false;  // Only a call with the template's whole opener counts there.
        bool starts_line = false;
        bool is_reasoning = false;
    };

    enum class Verdict : std::uint8_t {
        pending,
        call,
        text,     // It is no call that may be reported, and it ends here.
        garbled,  // The same, but it is unknown where it ends.
        spoiled,  // It is either, but a part has been passed on. Its arguments stay unclosed.
    };

    // The format is not owned.
    CallReader(const CallFormat& format, std::shared_ptr<const Tools> tools, CallOptions options)
        : format_(&format), tools_(std::move(tools)), options_(options) {}

    // Opens a call if `rest` begins with one.
    Fit open(std::string_view& rest, Flow flow, Place place);
    // Opens a call whose head the caller has read. Returns false if that is a call too many.
    bool begin(std::string_view name, std::string_view head);
    // Arguments that a limit cuts off stay unclosed, so that no client runs half a call.
    Verdict read(std::string_view& rest, Flow flow, Delta& delta);
    // All that the model wrote for the last call.
    const std::string& text() const { return call_.text; }

    bool has_all() const { return has_all_; }

private:
    struct Call {
        std::string name;
        const Tool* tool = nullptr;  // Null if it is unknown.
        std::string text;
        CallArguments arguments;
        Reading reading = Reading::open;
        std::size_t passed_on = 0;  // Bytes of the arguments.
        bool has_opening_tag = true;
        bool starts_line = false;
        bool has_read_end = false;
        bool has_closing_tag = false;
    };

    Fit open_with(const Pattern& opener, std::string_view& rest, Flow flow, bool needs_known_tool);
    Verdict read_call(std::string_view& rest, Flow flow);
    Verdict read_closers(std::string_view& rest, Flow flow);
    Verdict judge_by_sequel(std::string_view rest, Flow flow) const;
    bool is_sound() const;
    bool is_long() const;
    void pass_on(std::size_t size, Delta& delta);

    const CallFormat* format_;
    std::shared_ptr<const Tools> tools_;
    CallOptions options_;
    Call call_;
    std::variant<LooseJson, TaggedArguments> reader_;
    int calls_ = 0;
    bool has_all_ = false;
};

}  // namespace reprise::chat
