#pragma once

#include <set>
#include <string>
#include <string_view>

#include "chat/call_arguments.h"
#include "chat/reply_format.h"
#include "chat/tools.h"

namespace reprise::chat {

// Turns arguments that stand between tags into a JSON object while they stream. Values are not escaped, so a tag in one
// may be the model's marker or a part of the value.
class TaggedArguments {
public:
    // Neither argument is owned.
    TaggedArguments(const CallFormat& format, const Tool& tool);

    // Moves what it can from `rest` to `out`. It leaves the markers that close the call.
    Reading read(std::string_view& rest, Flow flow, CallArguments& out);
    // Passes on the part of a value that is held back, since no more text will come.
    void flush(CallArguments& out);

private:
    enum class State : std::uint8_t { key, value_start, value, done, garbled };

    // These return false if they have to wait for more text.
    bool read_key(std::string_view& rest, Flow flow, CallArguments& out);
    bool start_value(std::string_view& rest, Flow flow, CallArguments& out);
    bool read_value(std::string_view& rest, Flow flow, CallArguments& out);

    // These are for a tag inside a value, and return whether the value ends there.
    Fit read_closer(std::string_view rest, Flow flow, CallArguments& out);
    Fit read_opener(std::string_view rest, Flow flow, CallArguments& out);
    Fit read_end_of_call(std::string_view rest, Flow flow) const;

    Fit has_spare_closer(std::string_view text, Flow flow) const;
    Fit follows_value(std::string_view text, Flow flow) const;
    void end_value(bool has_closer, CallArguments& out);
    void pass_on(std::size_t kept, CallArguments& out);
    bool streams() const { return types_ == Types{"string"}; }

    const CallFormat* format_;
    const Tool* tool_;
    std::string opener_;
    std::string closer_;
    std::string tag_starts_;
    std::vector<std::string> leads_;  // The markers before the value that a model may write once more.
    State state_ = State::key;
    std::set<std::string, std::less<>> keys_;
    Types types_;
    std::string value_;  // The part that has not been passed on.
    int quoted_openers_ = 0;
    bool is_cdata_ = false;
};

}  // namespace reprise::chat
