#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "base/gguf_name.h"
#include "hub/download.h"
#include "hub/folders.h"
#include "hub/hub.h"
#include "hub/listing.h"
#include "hub/variables.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

struct Request : ModelRequest {
    std::string quant;  // `repository` is without it.
};

struct Choice {
    Names parts;
    Names projector;
    Names head;

    Fetched in(const fs::path& snapshot) const {
        const auto first = [&](const Names& names) { return names.empty() ? fs::path() : snapshot / names.front(); };
        return {.model = first(parts), .projector = first(projector), .head = first(head)};
    }
};

Request parse_request(const ModelRequest& wanted) {
    if (!is_repository(wanted.repository))
        throw Failure(fmt::format("{:?} is not a repository: write USER/MODEL or USER/MODEL:QUANT", wanted.repository));
    const Names parts = split(wanted.repository, ':');
    Request request{wanted, parts.size() > 1 ? parts[1] : ""};
    request.repository = parts[0];
    return request;
}

bool has(const Names& files, const std::string& path) { return std::ranges::find(files, path) != files.end(); }

// `owner` says in an error where the files are. An empty name has no parts.
Names all_parts(const std::string& first, const Names& files, const std::string& owner) {
    const Names parts = first.empty() ? Names() : parts_of(first);
    for (const std::string& part : parts) {
        if (!has(files, part)) throw Failure(fmt::format("{} lacks the part {}", owner, part));
    }
    return parts;
}

std::string best_head(const Request& request, const Names& files, const std::string& model) {
    for (const std::string& mark : request.head_marks) {
        if (std::string head = choose_head(files, mark, model, request.quant); !head.empty()) return head;
    }
    return "";
}

std::string wanted_model(const Request& request, Names files) {
    if (!request.file.empty() && !request.file.ends_with('/')) return request.file;
    std::erase_if(files, [&](const std::string& path) { return !path.starts_with(request.file); });
    return choose_model(files, request.quant);
}

Choice choose(const Request& request, const Names& files, const std::string& owner) {
    const std::string model = wanted_model(request, files);
    const Names head = all_parts(best_head(request, files, model), files, owner);
    if (request.head_replaces_model && !head.empty()) return {.parts = head};
    if (!has(files, model)) {
        const Names models = models_among(files);
        if (models.empty()) throw Failure(owner + " has no GGUF model");
        const std::string wanted = request.file.empty() ? "quant " + request.quant : "file " + request.file;
        throw Failure(fmt::format("{} has no {}, but these: {}", owner, wanted, fmt::join(models, ", ")));
    }
    return {.parts = all_parts(model, files, owner),
            .projector = all_parts(request.wants_projector ? choose_projector(files, model) : "", files, owner),
            .head = head};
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
    // The model comes last, so that a complete one in the cache never lacks the others.
    for (const Names& group : {choice.projector, choice.head, choice.parts}) {
        for (const ListedFile& file : listing.files) {
            if (has(group, file.path)) fetch_file(request.repository, listing.commit, file, web);
        }
    }
    // Last, so that an unfinished update hides no model from llama-server.
    const RepositoryFolder folder(request.repository);
    folder.point(listing.branch, listing.commit);
    return choice.in(folder.snapshot(listing.commit));
}

// What the cache has for a request: a whole copy, or the reason why it has none.
struct Cached {
    std::optional<Fetched> copy;
    std::string lack;
};

Cached from_cache(const Request& request, const std::string& except_commit = "") {
    std::string first_reason;
    for (const Snapshot& snapshot : RepositoryFolder(request.repository).snapshots()) {
        if (snapshot.folder.filename() == except_commit) continue;
        try {
            return {.copy = choose(request, snapshot.files, "the cached " + request.repository).in(snapshot.folder)};
        } catch (const Failure& failure) {
            if (first_reason.empty()) first_reason = failure.what();
        }
    }
    return {.lack = first_reason.empty() ? request.repository + " is not in the cache" : first_reason};
}

Fetched newest_or_older(const Request& request, const std::string& token, const std::stop_token& stop) {
    std::optional<Fetched> older = from_cache(request).copy;
    try {
        const Listing listing =
            list_repository(request.repository, Web(token, stop, older ? kToCheckForUpdate : Patience()));
        // If a file of the newest commit has to be fetched, then that commit's copy is not whole.
        older = from_cache(request, listing.commit).copy;
        return from_network(request, listing, Web(token, stop, older ? kToFetchUpdate : Patience()));
    } catch (const std::runtime_error& failure) {
        throw_if_stopped(stop);
        if (!older) throw;
        spdlog::warn("{}; using the cached {}", failure.what(), older->model.filename().string());
        return *older;
    }
}

}  // namespace

Fetched fetch_from_hub(const ModelRequest& wanted, const Settings& settings, const std::stop_token& stop) {
    const Request request = parse_request(wanted);
    const std::string offline = offline_by(settings);
    if (offline.empty()) return newest_or_older(request, token_for(settings), stop);
    const Cached cached = from_cache(request);
    if (!cached.copy) throw Failure(fmt::format("{}: {}", offline, cached.lack));
    return *cached.copy;
}

std::vector<std::string> cached_models() {
    std::set<std::string> names;
    for (const std::string& repository : cached_repositories()) {
        for (const Snapshot& snapshot : RepositoryFolder(repository).snapshots()) {
            for (const std::string& model : models_among(snapshot.files))
                names.insert(name_with_quant(repository, model));
        }
    }
    return {names.begin(), names.end()};
}

}  // namespace reprise::hub
