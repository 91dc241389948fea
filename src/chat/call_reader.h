#pragma once

#include <memory>

#include "chat/delta.h"
#include "chat/loose_json.h"
#include "chat/reply_format.h"
#include "chat/tools.h"

namespace reprise::chat {

// Reads tool calls while they stream. Arguments that are cut off stay unclosed, so that no client runs half a call.
// Each method removes what it has read from `rest`.
class CallReader {
public:
    // The format is not owned. With `single`, reading stops where a second call begins.
    CallReader(const CallFormat& format, std::shared_ptr<const Tools> tools, bool single)
        : format_(&format), tools_(std::move(tools)), single_(single) {}

    // Opens a call if `rest` begins with one. With `doubtful`, the marker must be followed by a known tool's name.
    Fit open(std::string_view& rest, Flow flow, bool doubtful, Delta& delta);
    // Returns whether the calls have ended.
    bool read(std::string_view& rest, Flow flow, Delta& delta);

    bool has_all() const { return state_ == State::surplus; }

private:
    enum class State : std::uint8_t { loose, key, value_start, value, after, done, surplus };

    Fit read_head(const Pattern& opener, std::string_view& rest, Flow flow, bool doubtful, Delta& delta);
    // These return whether the state has changed.
    bool read_key(std::string_view& rest, Flow flow, std::string& out);
    bool start_value(std::string_view& rest, Flow flow);
    bool read_value(std::string_view& rest, Flow flow, std::string& out);
    bool read_after(std::string_view& rest, Flow flow, Delta& delta);

    Fit follows_value(std::string_view text, Flow flow) const;
    bool streams() const { return types_ == Types{"string"}; }
    void add_to_value(std::string_view text, std::string& out);

    const CallFormat* format_;
    std::shared_ptr<const Tools> tools_;
    bool single_;
    State state_ = State::done;
    int calls_ = 0;
    std::string name_;
    LooseJson loose_;
    bool has_key_ = false;
    Types types_;
    std::string value_;  // Buffers a value that cannot be streamed.
    std::string value_end_;
};

}  // namespace reprise::chat
