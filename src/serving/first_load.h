// Decides which ways of reusing state a model may use on this engine and these devices. See docs/doctor.md.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "engine/context.h"
#include "kv/self_check.h"
#include "serving/settings.h"

namespace reprise::serving {

// The ways that have given wrong logits.
using Faults = std::set<kv::Reuse>;

// The comparison with cold runs for one set-up, and the file that remembers its result.
class SelfCheck {
public:
    // All three must outlive it.
    SelfCheck(const Settings& settings, const engine::Model& model, engine::Context& context);

    // Compares after a prefix of up to `length` tokens, and remembers the result. Throws if a cold run fails.
    std::vector<kv::Comparison> run(int length);
    // Runs only if the set-up is neither verified nor remembered, or if --self-check says so. Logs what it finds.
    Faults faults_at_load();

private:
    std::optional<Faults> remembered() const;
    void remember(const std::vector<kv::Comparison>& results) const;

    const Settings& settings_;
    const engine::Model& model_;
    engine::Context& context_;
    std::string set_up_;
    std::filesystem::path file_;  // Empty without a disk cache.
};

// Ordinary prose in the model's tokens.
Tokens sample_text(const engine::Model& model);

// These two are for the log and for `reprise doctor`.
std::string_view title_of(kv::Reuse reuse);
std::string_view consequence_of(kv::Reuse fault);

}  // namespace reprise::serving
