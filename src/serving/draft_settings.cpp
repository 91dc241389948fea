#include "serving/draft_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "engine/heads/head_file.h"

namespace reprise::serving {
namespace {

// Each level takes a recurrent state for every sequence, and slows every call a little.
constexpr int kUsualRollback = 3;
constexpr int kDeepestRollback = 15;

std::string_view type_of(engine::HeadKind kind) {
    if (!engine::drafts_blocks(kind)) return "draft-mtp";
    return kind == engine::HeadKind::dflash ? "draft-dflash" : "draft-dspark";
}

}  // namespace

engine::ContextSettings DraftSettings::draft_context_beside(engine::ContextSettings context) const {
    engine::ContextSettings own;
    for (const auto& change : context_changes) change(own);
    // Threads and CPUs that it is given replace the model's, also for prompts.
    if (own.threads != 0) context.batch_threads = 0;
    if (own.placement.cpus.any()) context.placement.cpus.reset();
    if (own.placement.cpus.any() || own.batch_placement.cpus.any()) context.batch_placement.cpus.reset();

    for (const auto& change : context_changes) change(context);
    context.backups = true;
    context.expert_cache_bytes = 0;
    context.stages.clear();
    context.extra_spares = 0;
    context.rollback = 0;
    return context;
}

int DraftSettings::rollback() const {
    return std::min(control.length.value_or(std::min(kUsualRollback, control.longest)), kDeepestRollback);
}

// A whole model with an MTP head is a draft model, unless only draft-mtp could be meant.
std::optional<engine::HeadKind> DraftSettings::head_in_file() const {
    const std::optional<engine::HeadFile> file = engine::HeadFile::find(draft_model.path);
    if (!file || (file->has_model && (!asked || !asked->head || asked->model))) return std::nullopt;
    return file->kind;
}

Kinds DraftSettings::kinds() const {
    if (control.length == 0 || control.longest == 0) return {};
    Kinds kinds = asked.value_or(Kinds{.head = true, .copier = true});
    // Any kind that needs a head's file allows the head in `-md`, whatever that is.
    if (!asked && !draft_model.path.empty()) (head_in_file() ? kinds.dflash : kinds.model) = true;
    kinds.copier = kinds.copier || adds_copier;
    return kinds;
}

void DraftSettings::choose_head(engine::ModelSettings& model, engine::ContextSettings& context) const {
    const Kinds wanted = kinds();
    const std::optional<engine::HeadKind> kind = head_in_file();
    const std::string file = draft_model.path.string();
    if (kind && wanted.has(*kind)) {
        model.heads = engine::Heads::any;
        model.head_file = std::make_shared<engine::ModelSettings>(draft_model);
        const engine::ContextSettings own = draft_context_beside(context);
        context.head_key_type = own.key_type;
        context.head_value_type = own.value_type;
        context.longest_draft = std::min(control.length.value_or(control.longest), speculation::kLongestDraft);
        return;
    }
    if (kind && (wanted.model || wanted.dflash || wanted.dspark)) {
        throw InvalidInput(fmt::format("-md, --model-draft: {} is a draft head ({}), which needs --spec-type {}", file,
                                       engine::name_of(*kind), type_of(*kind)));
    }
    if ((wanted.dflash || wanted.dspark) && !wanted.model && !file.empty()) {
        const bool exists = std::filesystem::is_regular_file(draft_model.path);
        throw InvalidInput(fmt::format("-md, --model-draft: {}: {}", file,
                                       exists ? "it is no DFlash or DSpark drafter" : "no such file"));
    }
    model.heads = asked ? engine::Heads::any : engine::Heads::tested;
    if (!wanted.head) model.heads = engine::Heads::none;
}

}  // namespace reprise::serving
