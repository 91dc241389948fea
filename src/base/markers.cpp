#include "base/markers.h"

#include <algorithm>

#include "base/text.h"

namespace reprise {

Markers::Markers(std::vector<std::string> spellings) {
    std::ranges::sort(spellings);
    for (std::string& spelling : spellings) {
        if (trim(spelling).empty() || (!sorted_.empty() && spelling.starts_with(sorted_.back()))) continue;
        is_first_byte_[static_cast<unsigned char>(spelling.front())] = true;
        longest_ = std::max(longest_, spelling.size());
        sorted_.push_back(std::move(spelling));
    }
}

std::size_t Markers::size_at(std::string_view text) const {
    if (text.empty() || !may_begin(text.front())) return 0;
    const auto after = std::ranges::upper_bound(sorted_, text, std::less());
    return after != sorted_.begin() && text.starts_with(after[-1]) ? after[-1].size() : 0;
}

std::size_t Markers::next_first_byte(std::string_view text, std::size_t from) const {
    if (sorted_.empty() || from >= text.size()) return text.size();
    // In most vocabularies all markers begin with '<', and memchr finds one byte many times faster than this loop.
    const char lowest = sorted_.front().front();
    if (lowest == sorted_.back().front()) return std::min(text.find(lowest, from), text.size());
    return std::find_if(text.begin() + from, text.end(), [this](char c) { return may_begin(c); }) - text.begin();
}

std::size_t Markers::find(std::string_view text, std::size_t from) const {
    std::size_t place = next_first_byte(text, from);
    while (place < text.size() && size_at(text.substr(place)) == 0) place = next_first_byte(text, place + 1);
    return place;
}

bool Markers::spans(std::string_view text, std::size_t place) const {
    for (std::size_t back = 1; back <= std::min(place, longest_); ++back) {
        if (size_at(text.substr(place - back)) > back) return true;
    }
    return false;
}

}  // namespace reprise
