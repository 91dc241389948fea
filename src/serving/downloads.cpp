#include "serving/downloads.h"

#include <spdlog/spdlog.h>

#include "base/errors.h"
#include "hub/hub.h"

namespace reprise::serving {
namespace {

// What the names of those kinds of draft head have in them, in llama-server's order of preference.
std::vector<std::string> head_marks(const Kinds& kinds) {
    std::vector<std::string> marks;
    if (kinds.head) marks.emplace_back("mtp-");
    if (kinds.dspark) marks.emplace_back("dspark-");
    if (kinds.dflash) marks.emplace_back("dflash-");
    return marks;
}

void take_from_hub(Settings& settings, const std::stop_token& stop) {
    const hub::Settings& from = settings.download;
    if (!settings.model.path.empty()) spdlog::warn("-m is not used: --hf-repo names the model");
    const bool wants_projector = from.finds_projector && settings.projector.path.empty() && from.projector_url.empty();
    hub::ModelRequest wanted{.repository = from.repository, .file = from.file, .wants_projector = wants_projector};
    DraftSettings& drafts = settings.drafts;
    if (drafts.asked && drafts.draft_model.path.empty() && from.draft_repository.empty())
        wanted.head_marks = head_marks(drafts.kinds());
    const hub::Fetched fetched = hub::fetch_from_hub(wanted, from, stop);
    if (!fetched.head.empty()) drafts.draft_model.path = fetched.head;
    settings.model.path = fetched.model;
    if (wants_projector) settings.projector.path = fetched.projector;
    if (settings.aliases.empty()) settings.aliases = {from.repository};
}

void take_draft_from_hub(const hub::Settings& from, DraftSettings& drafts, const std::stop_token& stop) {
    std::filesystem::path& draft = drafts.draft_model.path;
    if (std::filesystem::is_regular_file(draft)) {
        spdlog::warn("--hf-repo-draft is not used: -md names a local file");
        return;
    }
    hub::ModelRequest wanted{
        .repository = from.draft_repository, .file = draft.generic_string(), .head_replaces_model = true};
    if (draft.empty())
        wanted.head_marks = head_marks(drafts.asked.value_or(Kinds{.head = true, .dflash = true, .dspark = true}));
    draft = hub::fetch_from_hub(wanted, from, stop).model;
}

}  // namespace

Settings with_downloads(Settings settings, const std::stop_token& stop) {
    const hub::Settings& from = settings.download;
    if (!from.repository.empty() && !from.url.empty())
        throw InvalidInput("--hf-repo and --model-url both name the model: give one of them");
    if (from.repository.empty() && !from.file.empty()) spdlog::warn("--hf-file is not used without --hf-repo");

    if (!from.repository.empty()) take_from_hub(settings, stop);
    if (!from.url.empty()) settings.model.path = hub::fetch_url(from.url, settings.model.path, from, stop);
    if (!from.projector_url.empty())
        settings.projector.path = hub::fetch_url(from.projector_url, settings.projector.path, from, stop);
    if (!from.draft_repository.empty()) take_draft_from_hub(from, settings.drafts, stop);
    return settings;
}

Settings with_stored_downloads(const Settings& settings) {
    Settings offline = settings;
    offline.download.offline = true;
    try {
        return with_downloads(std::move(offline), {});
    } catch (const std::exception&) {
        return settings;
    }
}

}  // namespace reprise::serving
