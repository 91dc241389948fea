#pragma once

#include "engine/context.h"
#include "kv/slot_transfer.h"
#include "scheduler/engine_thread.h"
#include "serving/cache_folder.h"
#include "serving/drafter_setup.h"
#include "serving/first_load.h"
#include "serving/settings.h"

namespace reprise::serving {

// What a model needs to generate: its context, drafters and cache, and the thread that runs them. Threads may share it.
class ModelRunner {
public:
    struct Use {
        std::size_t used = 0;
        std::size_t budget = 0;
    };

    // The bytes are those of all scopes.
    struct CacheView {
        cache::TreeSnapshot snapshot;
        Use ram;
        std::size_t disk_budget = 0;
    };

    // The model must outlive it. `weights` are as they were before its load.
    ModelRunner(const Settings& settings, const engine::Weights& weights, const engine::Model& model,
                std::string_view chat_template);

    scheduler::EngineThread& engine_thread() { return engine_thread_; }
    const CacheFolder& cache_folder() const { return cache_folder_; }
    const engine::Identity& identity() const { return identity_; }
    const StateShape& shape() const { return context_.shape(); }
    int context_size() const { return context_size_; }
    const MemoryLayout& layout() const { return layout_; }
    bool drafts() const { return context_.verify_size() > 0 && !faults_.contains(kv::Reuse::drafts); }
    bool reuses_prompts() const { return !faults_.contains(kv::Reuse::live); }
    scheduler::Stats totals() const { return stats_.get(); }
    CacheView view_cache(const Scope& scope);

    // These wait for a free sequence. See kv/slot_transfer.h.
    kv::SlotContents save(const std::filesystem::path& file, const Scope& scope, const Tokens& tokens);
    kv::SlotContents load(const std::filesystem::path& file, const Scope& scope);
    int erase(const Path& path);

private:
    bool saves_state() const { return reuses_prompts() && !faults_.contains(kv::Reuse::saved); }
    scheduler::Settings scheduling(const Settings& settings);
    kv::SubmitTask submitter();
    kv::SlotFile slot_file(const std::filesystem::path& path, const Scope& scope) const;
    void log_start(const engine::Model& model) const;

    DrafterSetup drafters_;
    engine::Context context_;
    int context_size_;
    Faults faults_;
    std::size_t ram_budget_;
    MemoryLayout layout_;
    engine::Identity identity_;
    CacheFolder cache_folder_;
    scheduler::SharedStats stats_;
    scheduler::EngineThread engine_thread_;
};

}  // namespace reprise::serving
