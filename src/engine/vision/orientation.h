// Cameras store a photo as the sensor saw it, and note in its EXIF data how to turn it.
#pragma once

#include <string_view>

namespace reprise::engine {

// Where a pixel of the upright picture lies in the stored one: swap its column and row, then count from the far ends.
struct Orientation {
    bool swaps_axes = false;
    bool from_right = false;
    bool from_bottom = false;

    bool operator==(const Orientation&) const = default;
};

// Takes a JPEG, PNG or WebP file. A picture whose EXIF data is missing or damaged counts as upright.
Orientation orientation_of(std::string_view file);

}  // namespace reprise::engine
