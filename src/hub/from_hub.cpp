#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <regex>
#include <set>

#include "base/gguf_name.h"
#include "hub/download.h"
#include "hub/folders.h"
#include "hub/hub.h"
#include "hub/listing.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

struct Request {
    std::string repository;
    std::string quant;
    std::string file;
    bool wants_projector = false;
};

struct Choice {
    Names parts;
    std::string projector;

    Fetched in(const fs::path& snapshot) const {
        return {.model = snapshot / parts.front(), .projector = projector.empty() ? fs::path() : snapshot / projector};
    }
};

Request parse_request(const ModelRequest& wanted) {
    static const std::regex kForm(R"((\w[\w.-]{0,127}/\w[\w.-]{0,127})(?::([\w.-]{0,127}))?)");
    std::smatch parts;
    if (!std::regex_match(wanted.repository, parts, kForm))
        throw Failure(fmt::format("{:?} is not a repository: write USER/MODEL or USER/MODEL:QUANT", wanted.repository));
    return {.repository = parts[1], .quant = parts[2], .file = wanted.file, .wants_projector = wanted.wants_projector};
}

bool has(const Names& files, const std::string& path) { return std::ranges::find(files, path) != files.end(); }

// `owner` says in an error where the files are.
Choice choose(const Request& request, const Names& files, const std::string& owner) {
    const std::string model = request.file.empty() ? choose_model(files, request.quant) : request.file;
    if (!has(files, model)) {
        const Names models = models_among(files);
        if (models.empty()) throw Failure(owner + " has no GGUF model");
        const std::string wanted = request.file.empty() ? "quant " + request.quant : "file " + request.file;
        throw Failure(fmt::format("{} has no {}, but these: {}", owner, wanted, fmt::join(models, ", ")));
    }
    Choice choice{.parts = parts_of(model), .projector = request.wants_projector ? choose_projector(files, model) : ""};
    for (const std::string& part : choice.parts) {
        if (!has(files, part)) throw Failure(fmt::format("{} lacks the part {}", owner, part));
    }
    return choice;
}

bool has_size(const fs::path& file, std::uint64_t size) {
    return fs::is_regular_file(file) && fs::file_size(file) == size;
}

void fetch_file(const std::string& repository, const std::string& commit, const ListedFile& file, const Web& web) {
    const RepositoryFolder folder(repository);
    const fs::path name = folder.snapshot(commit) / file.path;
    if (has_size(name, file.size)) return;
    const fs::path contents = file.blob.empty() ? name : folder.blob(file.blob);
    download({.url = hub_url(fmt::format("{}/resolve/{}/{}", repository, commit, escaped(file.path))),
              .destination = contents,
              .name = file.path,
              .size = file.size,
              .sha256 = file.sha256},
             web, [&] { return has_size(contents, file.size); });
    link_blob(contents, name);
}

Fetched from_network(const Request& request, const Listing& listing, const Web& web) {
    Names names;
    std::ranges::transform(listing.files, std::back_inserter(names), &ListedFile::path);
    const Choice choice = choose(request, names, request.repository);
    // The projector first, so that a complete model in the cache never lacks it.
    for (const Names& group : {Names{choice.projector}, choice.parts}) {
        for (const ListedFile& file : listing.files) {
            if (has(group, file.path)) fetch_file(request.repository, listing.commit, file, web);
        }
    }
    // Last, so that an unfinished update hides no model from llama-server.
    const RepositoryFolder folder(request.repository);
    folder.point(listing.branch, listing.commit);
    return choice.in(folder.snapshot(listing.commit));
}

Fetched from_cache(const Request& request) {
    std::string first_reason;
    for (const Snapshot& snapshot : RepositoryFolder(request.repository).snapshots()) {
        try {
            return choose(request, snapshot.files, "the cached " + request.repository).in(snapshot.folder);
        } catch (const Failure& failure) {
            if (first_reason.empty()) first_reason = failure.what();
        }
    }
    throw Failure("--offline: " + (first_reason.empty() ? request.repository + " is not in the cache" : first_reason));
}

Fetched instead_of(const Failure& failure, const Request& request) {
    try {
        Fetched cached = from_cache(request);
        spdlog::warn("{}; using the cached {}", failure.what(), cached.model.filename().string());
        return cached;
    } catch (const Failure&) {
        throw Failure(failure.what());
    }
}

}  // namespace

Fetched fetch_from_hub(const ModelRequest& wanted, const Settings& settings, const std::stop_token& stop) {
    const Request request = parse_request(wanted);
    if (settings.offline) return from_cache(request);
    const Web web(settings.token, stop);
    Listing listing;
    try {
        listing = list_repository(request.repository, web);
    } catch (const Failure& failure) {
        return instead_of(failure, request);
    }
    return from_network(request, listing, web);
}

std::vector<std::string> cached_models() {
    std::set<std::string> names;
    for (const std::string& repository : cached_repositories()) {
        for (const Snapshot& snapshot : RepositoryFolder(repository).snapshots()) {
            for (const std::string& model : models_among(snapshot.files))
                names.insert(quant_of(model).empty() ? repository : fmt::format("{}:{}", repository, quant_of(model)));
        }
    }
    return {names.begin(), names.end()};
}

}  // namespace reprise::hub
