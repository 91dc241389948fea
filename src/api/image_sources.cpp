#include "api/image_sources.h"

#include <fmt/format.h>
#include <httplib.h>

#include <fstream>

#include "base/base64.h"
#include "base/errors.h"
#include "base/url.h"

namespace reprise::api {
namespace {

constexpr std::size_t kLargestMiB = 32;
constexpr std::chrono::seconds kFetchTimeout{10};

void check_image_size(std::size_t bytes) {
    if (bytes > kLargestMiB << 20U) throw InvalidInput(fmt::format("is larger than the limit of {} MiB", kLargestMiB));
}

std::string read_below(const std::filesystem::path& folder, const std::filesystem::path& name) {
    if (folder.empty()) throw InvalidInput("names a file, which is read only with --media-path");
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(folder / name, error);
    if (error || std::ranges::mismatch(folder, path).in1 != folder.end() || !std::filesystem::is_regular_file(path))
        throw InvalidInput("names no file inside --media-path");
    const auto size = static_cast<std::size_t>(std::filesystem::file_size(path));
    check_image_size(size);
    std::string file(size, '\0');
    if (!std::ifstream(path, std::ios::binary).read(file.data(), std::ssize(file)))
        throw InvalidInput("names a file that cannot be read");
    return file;
}

std::string fetch(std::string_view url) {
    const auto [scheme, authority, target] = split_url(url);
    httplib::Client client(scheme + authority);
    if (!client.is_valid()) throw InvalidInput("is not a valid URL");
    client.set_follow_location(true);
    client.set_path_encode(false);
    client.set_connection_timeout(kFetchTimeout);
    client.set_max_timeout(kFetchTimeout);
    std::string file;
    const httplib::Result result = client.Get(target, [&](const char* data, std::size_t size) {
        return file.append(data, size).size() <= kLargestMiB << 20U;
    });
    check_image_size(file.size());
    if (!result) throw InvalidInput("cannot be fetched: " + httplib::to_string(result.error()));
    if (result->status != httplib::OK_200)
        throw InvalidInput(fmt::format("cannot be fetched: status {}", result->status));
    return file;
}

}  // namespace

std::string image_in_base64(std::string_view text) {
    std::optional<std::string> file = from_base64(text);
    if (!file) throw InvalidInput("is not valid base64");
    check_image_size(file->size());
    return std::move(*file);
}

std::string image_at(std::string_view url, const serving::ImageSources& sources) {
    constexpr std::string_view kFile = "file://";
    if (url.starts_with(kFile)) return read_below(sources.folder, url.substr(kFile.size()));
    if (is_web_url(url)) {
        if (!sources.fetches)
            throw InvalidInput("is a URL, which is fetched only with --fetch-images; send a data URL");
        if (std::ranges::any_of(url, [](unsigned char c) { return c <= ' '; }))
            throw InvalidInput("is not a valid URL");
        return fetch(url);
    }
    if (!url.starts_with("data:")) return image_in_base64(url);
    const std::size_t comma = url.find(',');
    if (comma == std::string_view::npos || !url.substr(0, comma).ends_with(";base64"))
        throw InvalidInput("must be a data URL in base64");
    return image_in_base64(url.substr(comma + 1));
}

}  // namespace reprise::api
