// Cameras store a photo as the sensor saw it, and note in its EXIF data how to turn it.
#pragma once

#include <string_view>

namespace reprise::engine {

// Where to read a pixel of the upright picture in the stored one: swap its column and row, then count from the far
// ends.
struct Orientation {
    bool swaps_axes = false;
    bool from_right = false;
    bool from_bottom = false;

    bool operator==(const Orientation&) const = default;
};

// Of a JPEG, PNG or WebP file. Without EXIF data, or if that is damaged, a picture counts as upright.
Orientation orientation_of(std::string_view file);

}  // namespace reprise::engine
