#include <spdlog/spdlog.h>

#include "base/gguf_name.h"
#include "hub/download.h"
#include "hub/folders.h"
#include "hub/hub.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

// A server that cannot be asked leaves the file as it is.
bool is_current(const fs::path& file, const Url& url, const Web& web) {
    if (!fs::is_regular_file(file)) return false;
    try {
        const Head head = web.head(url);
        const std::string noted = noted_version(file);
        if (!noted.empty() && !head.version.empty()) return noted == head.version;
        return !head.size || head.size == fs::file_size(file);
    } catch (const Failure& failure) {
        spdlog::warn("{}; using {}", failure.what(), file.string());
        return true;
    }
}

void fetch_part(const Url& url, const fs::path& file, bool is_in_cache, const Web& web) {
    download({.url = url, .destination = file, .name = file.filename().string()}, web, [&] {
        if (is_current(file, url, web)) return true;
        if (is_in_cache || !fs::exists(file) || !noted_version(file).empty()) return false;
        throw Failure(
            fmt::format("{} is not the file at {}: move it away, or name another", file.string(), url.shown()));
    });
}

}  // namespace

fs::path fetch_url(const std::string& url, const fs::path& destination, const Settings& settings,
                   const std::stop_token& stop) {
    const Url given = Url::parse(url);
    const std::size_t end = std::min(given.target.find('?'), given.target.size());
    const std::size_t begin = given.target.rfind('/', end) + 1;
    const Names parts = parts_of(given.target.substr(begin, end - begin));
    if (destination.empty() && !stays_inside(parts.front()))
        throw Failure(
            fmt::format("{} does not end in a name for the file: give one with -m or --mmproj", given.shown()));

    // The engine finds the other parts by their names.
    const auto place_of = [&](const std::string& part) {
        if (destination.empty()) return url_folder() / part;
        return parts.size() == 1 ? destination : destination.parent_path() / fs::path(part).filename();
    };
    for (const std::string& part : parts) {
        Url source = given;
        source.target.replace(begin, end - begin, part);
        if (!settings.offline) {
            fetch_part(source, place_of(part), destination.empty(), Web(settings.token, stop));
        } else if (!fs::is_regular_file(place_of(part))) {
            throw Failure(
                fmt::format("--offline: {} has not been downloaded to {}", source.shown(), place_of(part).string()));
        }
    }
    return place_of(parts.front());
}

}  // namespace reprise::hub
