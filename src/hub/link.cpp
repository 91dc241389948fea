#include "hub/link.h"

#include <fmt/ranges.h>
#include <httplib.h>

#include <span>

#include "base/errors.h"
#include "base/gguf_name.h"
#include "base/url.h"
#include "hub/names.h"
#include "hub/web.h"

namespace reprise::hub {
namespace {

bool is_hugging_face(std::string_view host) {
    const std::string name = lower_case(std::string(host));
    return name == "huggingface.co" || name == "www.huggingface.co" || name == "hf.co";
}

// The names in the path below the hub's root, still escaped. Nothing if the URL is not the hub's.
std::optional<Names> names_on_hub(const Url& url) {
    const std::string address = url.shown();
    if (is_hugging_face(split_url(url.origin).authority)) return split(address.substr(url.origin.size()), '/');
    const std::string root = hub_url("").shown();
    if (!address.starts_with(root) || !url.credentials.empty()) return std::nullopt;
    return split(address.substr(root.size()), '/');
}

std::string unescaped_path(std::span<const std::string> names) {
    return httplib::decode_uri_component(fmt::to_string(fmt::join(names, "/")));
}

// A click on a quant in a repository's page puts its file into the query.
std::string file_in_query(const Url& url) {
    constexpr std::string_view kField = "show_file_info=";
    for (const std::string& field : split(url.target.substr(url.target.find('?') + 1), '&')) {
        if (field.starts_with(kField)) return httplib::decode_query_component(field.substr(kField.size()));
    }
    return "";
}

// Any part of a split model stands for the whole.
std::string model_file(const std::string& file) {
    if (!file.ends_with(kGgufEnding) || contains(file, "mmproj"))
        throw InvalidInput(fmt::format("{:?} is no GGUF model: give the link of one, or of its repository", file));
    return parts_of(file).front();
}

// The path is USER/MODEL, and may go on with /tree/REVISION/FOLDER, or /blob or /resolve and /REVISION/FILE.
Settings read_hub_link(const Url& url, const Names& names) {
    const std::string repository = names.size() < 2 ? "" : unescaped_path(std::span(names).first(2));
    const auto others = {"datasets/", "spaces/", "collections/", "docs/", "blog/", "papers/"};
    if (!is_repository(repository) ||
        std::ranges::any_of(others, [&](const char* other) { return repository.starts_with(other); }))
        throw InvalidInput(fmt::format("{} is not the page of a model's repository", url.shown()));

    const std::string view = names.size() < 4 ? "" : names[2];
    const bool is_file = view == "blob" || view == "resolve";
    const bool has_path = is_file || view == "tree";
    const std::string path = has_path ? unescaped_path(std::span(names).subspan(4)) : "";
    const std::string named = is_file ? path : file_in_query(url);
    const std::string file = named.empty() ? "" : model_file(named);
    if (has_path && names[3] != "main") {
        if (file.empty())
            throw InvalidInput(fmt::format("{} is not on the branch main: give the link of a file there", url.shown()));
        const Url direct = hub_url(fmt::format("{}/resolve/{}/{}", repository, names[3], escaped(file)));
        return {.url = direct.shown()};
    }
    if (file.empty()) return {.repository = repository, .file = path.empty() ? "" : path + "/"};
    return {.repository = name_with_quant(repository.substr(0, repository.find(':')), file), .file = file};
}

}  // namespace

std::optional<Settings> read_link(const std::string& text) {
    const bool lacks_scheme = is_hugging_face(text.substr(0, text.find('/')));
    if (!lacks_scheme && !is_web_url(text)) return std::nullopt;
    const Url url = Url::parse(lacks_scheme ? "https://" + text : text);
    if (const std::optional<Names> names = names_on_hub(url)) return read_hub_link(url, *names);
    if (!lower_case(url.shown()).ends_with(kGgufEnding)) {
        throw InvalidInput(fmt::format(
            "{} is neither on the hub nor a GGUF file; to download it all the same, give it with -mu", url.shown()));
    }
    return Settings{.url = text};
}

}  // namespace reprise::hub
