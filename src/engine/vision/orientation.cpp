#include "engine/vision/orientation.h"

#include <webp/demux.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/text.h"

namespace reprise::engine {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifMark = "Exif\0\0"sv;

// For the values 1 to 8 of the tag.
constexpr std::array<Orientation, 8> kOrientations = {{
    {},
    {.from_right = true},
    {.from_right = true, .from_bottom = true},
    {.from_bottom = true},
    {.swaps_axes = true},
    {.swaps_axes = true, .from_bottom = true},
    {.swaps_axes = true, .from_right = true, .from_bottom = true},
    {.swaps_axes = true, .from_right = true},
}};

// Removes an unsigned number from the front. Zero if it is cut short.
std::size_t take_number(std::string_view& bytes, std::size_t size, bool is_big_endian = true) {
    const std::string_view digits = take(bytes, size);
    if (digits.size() < size) return 0;
    std::size_t number = 0;
    for (std::size_t i = 0; i < size; ++i)
        number = (number << 8U) | static_cast<unsigned char>(digits[is_big_endian ? i : size - 1 - i]);
    return number;
}

// A segment is 0xFF once or more, its kind, and a length that counts itself. Like stb, this skips stray bytes.
std::string_view exif_of_jpeg(std::string_view file) {
    constexpr std::size_t kApp1 = 0xE1;
    constexpr std::size_t kStartOfScan = 0xDA;
    take(file, 2);
    while (true) {
        take(file, file.find_first_not_of('\xFF', file.find('\xFF')));
        const std::size_t kind = take_number(file, 1);
        const std::size_t length = take_number(file, 2);
        if (kind == kStartOfScan || length < 2) return {};
        const std::string_view data = take(file, length - 2);
        if (kind == kApp1 && data.starts_with(kExifMark)) return data;
    }
}

// After the signature, a chunk is a length, a name, the data and a checksum.
std::string_view exif_of_png(std::string_view file) {
    take(file, 8);
    while (!file.empty()) {
        const std::size_t length = take_number(file, 4);
        const std::string_view name = take(file, 4);
        const std::string_view data = take(file, length);
        if (name == "eXIf") return data;
        if (name == "IEND") break;
        take(file, 4);
    }
    return {};
}

std::string_view exif_of_webp(std::string_view file) {
    const WebPData data{.bytes = reinterpret_cast<const std::uint8_t*>(file.data()), .size = file.size()};
    const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(WebPDemux(&data), WebPDemuxDelete);
    WebPChunkIterator found{};
    if (!demuxer || WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &found) == 0) return {};
    const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return exif;
}

std::string_view exif_of(std::string_view file) {
    if (file.starts_with("\xFF\xD8")) return exif_of_jpeg(file);
    if (file.starts_with("\x89PNG")) return exif_of_png(file);
    return file.starts_with("RIFF") ? exif_of_webp(file) : std::string_view();
}

// EXIF data is a TIFF file, whose first directory describes the picture. Zero if the tag is not there.
std::size_t orientation_tag(std::string_view tiff) {
    constexpr std::size_t kOrientationTag = 0x112;
    constexpr std::size_t kShort = 3;
    constexpr std::size_t kLong = 4;
    constexpr std::size_t kEntryBytes = 12;
    const bool is_big_endian = tiff.starts_with("MM\0*"sv);
    if (!is_big_endian && !tiff.starts_with("II*\0"sv)) return 0;
    std::string_view offset = tiff.substr(4);
    take(tiff, take_number(offset, 4, is_big_endian));
    for (std::size_t left = take_number(tiff, 2, is_big_endian); left > 0 && tiff.size() >= kEntryBytes; --left) {
        std::string_view entry = take(tiff, kEntryBytes);
        if (take_number(entry, 2, is_big_endian) != kOrientationTag) continue;
        const std::size_t type = take_number(entry, 2, is_big_endian);
        if (take_number(entry, 4, is_big_endian) != 1 || (type != kShort && type != kLong)) return 0;
        return take_number(entry, type == kShort ? 2 : 4, is_big_endian);
    }
    return 0;
}

}  // namespace

Orientation orientation_of(std::string_view file) {
    std::string_view exif = exif_of(file);
    // Only JPEG calls for the mark, but some programs write it into the other formats too.
    if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
    const std::size_t value = orientation_tag(exif);
    return value >= 1 && value <= kOrientations.size() ? kOrientations.at(value - 1) : Orientation();
}

}  // namespace reprise::engine
