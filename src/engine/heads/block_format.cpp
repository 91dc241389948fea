#include "engine/heads/block_format.h"

#include <llama.h>

#include <algorithm>

#include "base/numbers.h"
#include "engine/model_file.h"

namespace reprise::engine {

BlockFormat BlockFormat::of(const Model& model, const ContextSettings& settings) {
    constexpr int kUsualBlock = 16;
    const Model& head = model.head_model();
    const auto file = ModelFile::read(head.settings().path);
    const auto number = [&](const char* key) { return as_number<int>(file->text(key)); };

    BlockFormat format{
        .layers = file->list("dflash.target_layers"),
        .mask = llama_vocab_mask(head.vocabulary().handle()),
        .drafts_from_first =
            model.head_kind() == HeadKind::dspark && file->text("dflash.sample_from_anchor") != "false",
        .is_causal = file->text("dflash.attention.causal") == "true",
        .candidates = file->has_tensor("selector_hidden.") ? number("dflash.selector_top_k").value_or(0) : 0};
    const int trained = number("dflash.block_size").value_or(kUsualBlock) - (format.drafts_from_first ? 0 : 1);
    format.drafts = std::max(1, std::min(trained, settings.longest_draft));
    return format;
}

}  // namespace reprise::engine
