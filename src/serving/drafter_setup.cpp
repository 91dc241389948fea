#include "serving/drafter_setup.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/errors.h"
#include "engine/heads/head_file.h"
#include "engine/runtime.h"
#include "speculation/drafters/head_drafter.h"
#include "speculation/drafters/model_drafter.h"

namespace reprise::serving {
namespace {

constexpr int kMaxSequencesWithBackups = 127;

}  // namespace

DrafterSetup::DrafterSetup(const DraftSettings& settings, const engine::Model& model, engine::ContextSettings context)
    : settings_(settings),
      head_kind_(model.head_kind()),
      vocabulary_(model.vocabulary()),
      context_(std::move(context)) {
    const Kinds kinds = settings.kinds();
    if (context_.size == 0) context_.size = model.facts().trained_context;
    const bool has_head_file = model.settings().head_file != nullptr;
    if (kinds.model && !has_head_file) load_draft_model(model);
    if (!draft_model_ && !has_head_file && !settings.draft_model.path.empty())
        spdlog::warn("-md is not used: --spec-type lacks its kind of drafter, or --spec-draft-n-max is 0");
    if (settings.has_model_options && settings.draft_model.path.empty())
        spdlog::warn("the flags for a draft model are not used: there is no -md");
    if ((kinds.dflash || kinds.dspark) && !has_head_file)
        spdlog::warn("DFlash and DSpark are off: they need a drafter's file, which -md names or -hf finds");
    context_.head = model.head() == engine::HeadStatus::loaded;
    if (model.head() == engine::HeadStatus::untested)
        leave_head_off("it is untested on this architecture; --spec-type draft-mtp,ngram-mod tries it");
    if (kinds.head && !context_.head && settings.asked) leave_head_off("the model has no MTP head");
    if (context_.head && !engine::DraftHead::is_supported()) leave_head_off("this llama.cpp lacks the nextn functions");
    if (!context_.head && !draft_model_) context_.rollback = 0;
    if (context_.head || draft_model_ || kinds.copier) context_.verify_size = speculation::kLongestDraft + 1;
}

void DrafterSetup::load_draft_model(const engine::Model& model) {
    if (settings_.draft_model.path.empty()) throw InvalidInput("--spec-type draft-simple needs a model: give -md FILE");
    if (context_.sequences > kMaxSequencesWithBackups)
        throw InvalidInput(fmt::format("-md, --model-draft: needs -np {} or less", kMaxSequencesWithBackups));
    const engine::Model& draft = draft_model_.emplace(settings_.draft_model.beside(model.settings()));
    shared_tokens_ = engine::count_shared_tokens(draft, model);
    if (draft_context_.emplace(draft, settings_.draft_context_beside(context_)).shape().whole)
        throw InvalidInput("-md, --model-draft: this model's memory cannot take a draft back");
}

void DrafterSetup::leave_head_off(std::string_view reason) {
    spdlog::warn("{} is off: {}", engine::name_of(head_kind_), reason);
    context_.head = false;
    if (!draft_model_) context_.rollback = 0;
}

// A device may have less memory than it reports, and some models' heads cannot be used.
engine::Context DrafterSetup::make_context(const engine::Model& model) {
    try {
        return {model, context_};
    } catch (const engine::Error& error) {
        if (!context_.head && context_.rollback == 0 && context_.extra_spares == 0) throw;
        if (context_.head) leave_head_off(error.what());
        context_.rollback = context_.extra_spares = 0;
        return {model, context_};
    }
}

MemoryLayout DrafterSetup::layout(const Settings& settings, const engine::Model& model,
                                  engine::Context& context) const {
    engine::Footprint memories = context.memory_use();
    if (draft_context_) engine::add_to(memories, draft_context_->memory_use());
    MemoryLayout layout = MemoryLayout::of(settings, model, std::move(memories));
    layout.context = context.limit();
    layout.sequences = context.sequences();
    layout.has_head = context.head() != nullptr;
    layout.rollback = context.shape().recurrent ? context.undo(0).free : 0;
    layout.device_checkpoints = context.spares() - 1;
    return layout;
}

scheduler::Settings DrafterSetup::join(engine::Context& context, scheduler::Settings scheduling) {
    std::vector<std::string> names;
    if (context.shape().whole) {
        spdlog::info("drafts: none, since this model's memory cannot take one back");
        scheduling.speculation.copier.reset();
        return scheduling;
    }
    if (context.head() != nullptr) {
        drafters_.push_back(std::make_unique<speculation::HeadDrafter>(context));
        names.push_back(fmt::format("the {} head", engine::name_of(head_kind_)));
    }
    if (draft_context_) {
        const auto weight = [](const engine::Context& of) {
            return static_cast<double>(of.shape().block.of(of.limit()) + of.shape().whole_checkpoint_bytes());
        };
        const double share = weight(*draft_context_) / (weight(*draft_context_) + weight(context));
        kv::Settings own = scheduling.cache;
        own.ram_bytes = static_cast<std::size_t>(share * static_cast<double>(own.ram_bytes));
        own.disk = nullptr;
        scheduling.cache.ram_bytes -= own.ram_bytes;
        drafters_.push_back(std::make_unique<speculation::ModelDrafter>(*draft_context_, own, shared_tokens_));
        names.emplace_back("the draft model");
    }
    scheduling.speculation = settings_.control;
    if (settings_.kinds().copier) {
        scheduling.speculation.copier = speculation::Speller::of(vocabulary_);
        names.emplace_back("copies from the context");
    }
    for (const auto& drafter : drafters_) scheduling.drafters.push_back(drafter.get());
    spdlog::info("drafts: {}", names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
    return scheduling;
}

}  // namespace reprise::serving
