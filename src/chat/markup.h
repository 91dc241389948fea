// The pieces of which a template's markers consist. A model drops or doubles one piece at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::chat {

// Splits markup into its tags, such as <name> and [NAME], and the texts between them. Blank texts are left out.
std::vector<std::string> pieces_of(std::string_view markup);

// Whether a piece is a tag, or the start of one that a name completes.
bool is_tag(std::string_view piece);

std::vector<std::string> tags_in(std::string_view markup);

// Each end of `markup` that begins with a tag, from the longest.
std::vector<std::string> ends_from_each_tag(std::string_view markup);

}  // namespace reprise::chat
