// How a model marks the parts of a reply.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chat/pattern.h"

namespace reprise::chat {

class Template;

// Calls are `open` NAME `after_name` ARGUMENTS, then `next` NAME ... for each further one, then `close`.
struct CallFormat {
    enum class Syntax : std::uint8_t {
        json,    // {"key": "text"}
        gemma,   // {key:<|"|>text<|"|>}
        python,  // (key='text')
        tagged,  // `key_open` key `key_closes` text `value_close`, for each
    };

    Syntax syntax = Syntax::json;
    Pattern open;
    Pattern after_name;
    Pattern next;   // Empty if the template prints only one call.
    Pattern close;  // It runs to the end of the turn.

    // The parser goes by these, which are made from the markers above.
    std::vector<Pattern> damaged_opens;  // Each has one tag too few or too many.
    std::vector<Pattern> ends;           // One of them follows the arguments of every intact call.
    std::vector<Pattern> closers;        // The single tags and brackets of `close`.
    Pattern reopen;                      // The part of `next` that belongs to the second call.
    std::vector<std::string> tags;       // Those of all markers.

    std::string quote;
    Pattern key_open;
    std::vector<Pattern> key_closes;  // Before a string, and before another value.
    std::string value_close;
    bool padded = false;  // A line end on each side of a value is not part of it.
    bool cdata = false;   // A value may be an XML CDATA section.

    std::string markup() const;
    // Without a marker, only a reply's first text can be a call.
    bool is_bare() const { return open.first() == '{'; }
};

struct ReplyFormat {
    std::string open;  // Of the reasoning.
    std::string close;
    std::string open_tag;               // The tag with which `open` begins, or all of it.
    bool is_in_template = true;         // Otherwise the markers are only the most usual ones.
    std::vector<std::string> wrappers;  // Markup around the content.
    std::string bridge;                 // What the template writes after `close`.
    // Harmony has a header before each part of a reply. `open`, `answer_open` and `calls` then only say what to force.
    bool harmony = false;
    std::string answer_open;
    std::vector<std::string> call_starts;  // Every way to begin a call, for a format that has several.
    std::string call_trigger;              // With those, the text from which a call is constrained.
    std::optional<CallFormat> calls;       // Nothing if the template prints no call that can be read back.

    static ReplyFormat of(const Template& chat_template);

    // The parser must see the text of these markers, even where they are control tokens.
    std::string reasoning_markup() const;
    std::string call_markup() const;
};

}  // namespace reprise::chat
