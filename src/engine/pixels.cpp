#include "engine/pixels.h"

#include <fmt/format.h>
#include <stb/stb_image.h>
#include <webp/decode.h>

#include "base/errors.h"
#include "base/token.h"

namespace reprise::engine {
namespace {

constexpr std::int64_t kMostMegapixels = 50;
constexpr int kChannels = 3;

const std::uint8_t* data_of(std::string_view file) { return reinterpret_cast<const std::uint8_t*>(file.data()); }

bool is_webp(std::string_view file, Extent& extent) {
    return WebPGetInfo(data_of(file), file.size(), &extent.width, &extent.height) != 0;
}

}  // namespace

Extent extent_of(std::string_view file) {
    Extent extent;
    int channels = 0;
    if (!is_webp(file, extent) &&
        stbi_info_from_memory(data_of(file), count(file), &extent.width, &extent.height, &channels) == 0) {
        throw InvalidInput("is not a PNG, JPEG, WebP, GIF or BMP image, or a far too large one");
    }
    extent.height = std::abs(extent.height);  // Negative in a BMP that begins at the top.
    if (extent.width <= 0 || extent.height == 0) throw InvalidInput("has no pixels");
    if (std::int64_t{extent.width} * extent.height > kMostMegapixels * 1'000'000) {
        throw InvalidInput(fmt::format("has {} by {} pixels; the limit is {} megapixels", extent.width, extent.height,
                                       kMostMegapixels));
    }
    return extent;
}

Pixels decode_image(std::string_view file) {
    Extent extent;
    int channels = 0;
    Pixels pixels = is_webp(file, extent)
                        ? Pixels(WebPDecodeRGB(data_of(file), file.size(), &extent.width, &extent.height), WebPFree)
                        : Pixels(stbi_load_from_memory(data_of(file), count(file), &extent.width, &extent.height,
                                                       &channels, kChannels),
                                 stbi_image_free);
    if (!pixels) throw InvalidInput("is a damaged or animated image that cannot be decoded");
    return pixels;
}

}  // namespace reprise::engine
