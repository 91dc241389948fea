// In a message's text, an image is a mark that depends only on its file, so that recall and templates see plain text.
#pragma once

#include <map>
#include <string>

#include "types/media.h"

namespace reprise::chat {

inline constexpr int kMaxImages = 256;  // In one request.

inline constexpr std::string_view kImageMarkStart = "[[image:";
inline constexpr std::string_view kImageMarkEnd = "]]";
inline constexpr std::size_t kImageMarkSize = kImageMarkStart.size() + kShortNameSize + kImageMarkEnd.size();

inline std::string image_mark(const Digest& file) {
    return std::string(kImageMarkStart).append(short_name(file)).append(kImageMarkEnd);
}

inline bool ends_with_image(std::string_view text) {
    return text.size() >= kImageMarkSize && text.substr(text.size() - kImageMarkSize).starts_with(kImageMarkStart);
}

// Images by their marks. Text that only looks like a mark stays text.
using Images = std::map<std::string, std::shared_ptr<const Image>, std::less<>>;

}  // namespace reprise::chat
