#include "generate/stop_filter.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace reprise::generate {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) { std::erase(stops_, ""); }

std::string StopFilter::feed(std::string_view text) {
    pending_ += text;
    std::size_t first = std::string::npos;
    std::size_t held = unfinished_character(pending_);
    for (const std::string& stop : stops_) {
        if (const std::size_t found = pending_.find(stop); found < first) {
            first = found;
            met_ = stop;
        }
        held = std::max(held, partial_match(pending_, stop));
    }
    std::string safe = pending_.substr(0, met_ ? first : pending_.size() - held);
    pending_.erase(0, met_ ? pending_.size() : safe.size());
    return safe;
}

std::string StopFilter::finish() { return std::exchange(pending_, {}); }

}  // namespace reprise::generate
