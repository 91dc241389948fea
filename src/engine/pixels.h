// PNG, JPEG, WebP, GIF and BMP files. These throw InvalidInput.
#pragma once

#include <memory>
#include <string_view>

namespace reprise::engine {

struct Extent {
    int width = 0;
    int height = 0;
};

// Reads only the file's head. An image that is too large to decode is refused.
Extent extent_of(std::string_view file);

// Red, green and blue, row by row.
using Pixels = std::unique_ptr<unsigned char, void (*)(void*)>;
Pixels decode_image(std::string_view file);

}  // namespace reprise::engine
