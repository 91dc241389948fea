#include "engine/heads/head_file.h"

#include <fmt/ranges.h>
#include <llama.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "engine/model_file.h"

namespace reprise::engine {
namespace {

constexpr auto kTestedMtp =
    std::to_array<std::string_view>({"bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "glm-dsa", "glm4moe",
                                     "hy_v3", "mimo2", "nemotron_h_moe", "qwen35", "qwen35moe", "qwen3next"});

bool has_tested_mtp(const ModelFile& file) {
    // The engine aborts on the head of a GLM-4.5 with M-RoPE.
    const std::vector<int> sections = file.list("glm4moe.rope.dimension_sections");
    return std::ranges::count(kTestedMtp, file.architecture()) > 0 &&
           std::ranges::all_of(sections, [](int size) { return size == 0; });
}

[[noreturn]] void refuse(const Model& drafter, std::string_view cause) {
    throw InvalidInput(
        fmt::format("-md, --model-draft: {} does not fit the model: {}", drafter.settings().path.string(), cause));
}

// The heads of the last two layers' KV. The assistant reads the model's KV of those layers as if it were its own.
std::string describe_last_kv(const ModelFile& file) {
    const std::string prefix = file.architecture() + ".attention.";
    std::vector<int> heads = file.list(prefix + "head_count_kv");
    if (heads.size() == 1) heads.push_back(heads.front());
    if (heads.size() > 2) heads.erase(heads.begin(), heads.end() - 2);
    return fmt::format("{} heads of {} and {} numbers", fmt::join(heads, " and "), file.text(prefix + "key_length_swa"),
                       file.text(prefix + "key_length"));
}

// Each of these returns why the head does not fit, or an empty text.
std::string mtp_misfit(const ModelFile& head, const ModelFile& model) {
    if (head.architecture() == model.architecture()) return "";
    return fmt::format("it is an MTP head for {}, and the model is {}", head.architecture(), model.architecture());
}

std::string assistant_misfit(const ModelFile& head, const ModelFile& model) {
    if (model.architecture() != "gemma4")
        return fmt::format("it is an assistant for gemma4, and the model is {}", model.architecture());
    if (describe_last_kv(head) == describe_last_kv(model)) return "";
    return fmt::format("it reads KV with {}, and the model's has {}", describe_last_kv(head), describe_last_kv(model));
}

std::string block_misfit(const ModelFile& file, const Model& head, const Model& model) {
    const int layers = llama_model_n_layer(model.handle());
    for (const int layer : file.list("dflash.target_layers")) {
        // The number after the last layer's stands for that layer's output.
        if (layer < 0 || layer > layers) return fmt::format("it reads layer {}, and the model has {}", layer, layers);
    }
    if (file.has_tensor("lilicorr.")) return "reprise cannot run a LiLiCorr drafter";
    return head.vocabulary().contains(llama_vocab_mask(head.vocabulary().handle())) ? "" : "it names no mask token";
}

std::string kind_misfit(const Model& head, const Model& model) {
    const auto own = ModelFile::read(head.settings().path);
    if (drafts_blocks(head.head_kind())) return block_misfit(*own, head, model);
    const auto other = ModelFile::read(model.settings().path);
    return head.head_kind() == HeadKind::mtp ? mtp_misfit(*own, *other) : assistant_misfit(*own, *other);
}

}  // namespace

// It goes by tensors: a file may declare an MTP head that was stripped, and libllama would abort.
std::optional<HeadFile> HeadFile::find(const std::filesystem::path& path) {
    const auto file = ModelFile::read(path);
    const std::string architecture = file->architecture();
    if (architecture == "gemma4-assistant") return HeadFile{.kind = HeadKind::assistant, .is_tested = true};
    if (architecture == "dflash")
        return HeadFile{.kind = file->has_tensor("markov_w1.") ? HeadKind::dspark : HeadKind::dflash,
                        .is_tested = true};
    if (!file->has_tensor(".nextn.eh_proj.")) return std::nullopt;
    return HeadFile{.has_model = file->has_tensor("blk.0."), .is_tested = has_tested_mtp(*file)};
}

std::string_view name_of(HeadKind kind) {
    constexpr std::array kNames = {"MTP", "Gemma assistant", "DFlash", "DSpark"};
    return kNames.at(static_cast<std::size_t>(kind));
}

void check_head_fits(const Model& head, const Model& model) {
    if (const std::string cause = kind_misfit(head, model); !cause.empty()) refuse(head, cause);
    const auto width_of = drafts_blocks(head.head_kind()) ? llama_model_n_embd : llama_model_n_embd_out;
    if (width_of(head.handle()) != width_of(model.handle())) {
        refuse(head, fmt::format("it reads hidden states of {} numbers, and the model's have {}",
                                 width_of(head.handle()), width_of(model.handle())));
    }
    if (head.vocabulary().size() != model.vocabulary().size()) {
        refuse(head,
               fmt::format("it has {} tokens, and the model {}", head.vocabulary().size(), model.vocabulary().size()));
    }
    count_shared_tokens(head, model);
}

int count_shared_tokens(const Model& drafter, const Model& model) {
    const Vocabulary own = model.vocabulary();
    const Vocabulary other = drafter.vocabulary();
    const int size = std::min(own.size(), other.size());
    for (Token token = 0; token < size; ++token) {
        // A family's models name some of their markers differently.
        if (own.piece(token) == other.piece(token) || own.is_marker(token) || other.is_marker(token)) continue;
        refuse(drafter, fmt::format("its token {} is not the model's", token));
    }
    return size;
}

}  // namespace reprise::engine
