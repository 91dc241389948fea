// The log outlives the cache and has other readers, so it holds no text of conversations unless --log-text is given.
#pragma once

#include <string>
#include <string_view>

namespace reprise {

// The setting is process-wide, like the log.
void allow_text_in_log(bool is_allowed);
bool may_log_text();

// What the log may show of a failure's message. The part after its first colon comes from a library, such as a
// grammar's matcher, which may quote a prompt or a reply.
std::string_view loggable(std::string_view failure);

// Spells out the control characters other than line feeds, such as the CR that a script from Windows adds to a word.
std::string with_visible_controls(std::string_view text);

}  // namespace reprise
