#include "engine/sampling/sampler.h"

#include <llama.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <utility>

namespace reprise::engine {
namespace {

constexpr int kMirostatSample = 100;  // As in llama-server.
// libllama searches a shortlist linearly for each biased token, but indexes a whole vocabulary directly.
constexpr int kMaxShortlistBiases = 256;
constexpr int kScanBlock = 64;

int look_back(int setting, int longest) { return setting < 0 ? longest : std::min(setting, longest); }

bool penalizes(const SamplingSettings& s) {
    return s.repeat_last_n != 0 && (s.repeat_penalty != 1 || s.frequency_penalty != 0 || s.presence_penalty != 0);
}

// Sums each token's biases, because on a shortlist libllama applies only a token's first bias.
std::vector<llama_logit_bias> biases(const Vocabulary& vocabulary, const SamplingSettings& settings) {
    std::map<Token, float> sums;
    for (const auto& [token, bias] : settings.logit_bias) sums[token] += bias;
    for (const Token token : vocabulary.suppressed()) sums[token] = -INFINITY;
    for (const Token token : settings.ignore_eos ? vocabulary.reply_ends() : Tokens()) sums[token] = -INFINITY;
    std::vector<llama_logit_bias> all;
    all.reserve(sums.size());
    for (const auto& [token, bias] : sums) all.push_back({token, bias});
    return all;
}

llama_sampler* make_dry(const Vocabulary& vocabulary, const SamplingSettings& s, int longest) {
    std::vector<const char*> breakers;
    breakers.reserve(s.dry_sequence_breakers.size());
    for (const std::string& breaker : s.dry_sequence_breakers) breakers.push_back(breaker.c_str());
    return llama_sampler_init_dry(vocabulary.handle(), s.dry_multiplier, s.dry_base, s.dry_allowed_length,
                                  look_back(s.dry_penalty_last_n, longest), breakers.data(), breakers.size());
}

llama_sampler* make_stage(Stage stage, const Vocabulary& vocabulary, const SamplingSettings& s, int longest) {
    const auto keep = static_cast<std::size_t>(s.min_keep);
    switch (stage) {
        case Stage::penalties:
            return llama_sampler_init_penalties(vocabulary.size(), look_back(s.repeat_last_n, longest),
                                                s.repeat_penalty, s.frequency_penalty, s.presence_penalty);
        case Stage::dry: return make_dry(vocabulary, s, longest);
        case Stage::top_n_sigma: return llama_sampler_init_top_n_sigma(s.top_n_sigma);
        case Stage::top_k: return llama_sampler_init_top_k(s.top_k);
        case Stage::typical_p: return llama_sampler_init_typical(s.typical_p, keep);
        case Stage::top_p: return llama_sampler_init_top_p(s.top_p, keep);
        case Stage::min_p: return llama_sampler_init_min_p(s.min_p, keep);
        case Stage::xtc: return llama_sampler_init_xtc(s.xtc_probability, s.xtc_threshold, keep, s.seed);
        case Stage::temperature:
            return llama_sampler_init_temp_ext(s.temperature, s.dynatemp_range, s.dynatemp_exponent);
        case Stage::retired: return llama_sampler_init_top_k(0);
        case Stage::adaptive_p: return llama_sampler_init_adaptive_p(s.adaptive_target, s.adaptive_decay, s.seed);
    }
    return nullptr;
}

// If the stages before top-k only lower a few logits, only a shortlist of the highest logits can matter.
int shortlist_size(const Vocabulary& vocabulary, const SamplingSettings& s, int biased, int longest) {
    const int all = vocabulary.size();
    if (s.mirostat != 0 || s.top_k <= 0 || s.top_k >= all || biased > kMaxShortlistBiases) return all;
    if (std::ranges::any_of(s.logit_bias, [](const LogitBias& entry) { return entry.bias > 0; })) return all;
    int lowered = biased;
    for (const Stage stage : s.stages) {
        if (stage == Stage::top_k) return std::min(all, s.top_k + lowered);
        if (stage == Stage::penalties && s.repeat_penalty >= 1 && s.frequency_penalty >= 0 && s.presence_penalty >= 0) {
            lowered += penalizes(s) ? look_back(s.repeat_last_n, longest) : 0;
        } else if ((stage != Stage::dry || s.dry_multiplier != 0) &&
                   (stage != Stage::top_n_sigma || s.top_n_sigma > 0)) {
            break;
        }
    }
    return all;
}

bool likelier(const llama_token_data& a, const llama_token_data& b) { return a.logit > b.logit; }

// Fills `best` with the `size` highest logits. The whole vocabulary stays in token order.
void select_best(std::span<const float> logits, int size, std::vector<llama_token_data>& best) {
    best.resize(size);
    for (Token token = 0; token < size; ++token) best[token] = {token, logits[token], 0};
    if (size == 0 || size == count(logits)) return;
    std::ranges::make_heap(best, likelier);
    float lowest = best.front().logit;
    for (Token first = size; first < count(logits); first += kScanBlock) {
        const std::span<const float> block = logits.subspan(first, std::min(kScanBlock, count(logits) - first));
        // A GPU is idle meanwhile. Nearly all blocks fail this test, which compiles to vector code.
        unsigned higher = 0;
        for (const float logit : block) higher += logit > lowest ? 1 : 0;
        for (int i = 0; higher > 0 && i < count(block); ++i) {
            if (block[i] <= lowest) continue;
            std::ranges::pop_heap(best, likelier);
            best.back() = {first + i, block[i], 0};
            std::ranges::push_heap(best, likelier);
            lowest = best.front().logit;
        }
    }
}

std::optional<Dice> dice_for(const SamplingSettings& settings) {
    if (settings.seed != SamplingSettings::kRandomSeed || settings.temperature <= 0) return std::nullopt;
    std::random_device device;
    return Dice{.key = std::uniform_int_distribution<std::uint64_t>()(device),
                .temperature = settings.temperature,
                .min_p = settings.min_p,
                .top_k = settings.top_k};
}

}  // namespace

Logprobs model_logprobs(std::span<const float> logits, Token chosen, int top) {
    const float peak = std::ranges::max(logits);
    const double sum = std::accumulate(logits.begin(), logits.end(), 0.0,
                                       [&](double total, float logit) { return total + std::exp(logit - peak); });
    const auto logprob = [&](float logit) { return static_cast<float>(logit - peak - std::log(sum)); };
    std::vector<llama_token_data> best;
    select_best(logits, std::min(top, count(logits)), best);
    std::ranges::sort(best, likelier);
    Logprobs logprobs{.chosen = logprob(logits[chosen]), .top = {}};
    for (const llama_token_data& entry : best) logprobs.top.push_back({entry.id, logprob(entry.logit)});
    return logprobs;
}

Sampler::Sampler(const Vocabulary& vocabulary, const SamplingSettings& settings, TokenSpan prompt, int longest)
    : chain_(llama_sampler_chain_init({.no_perf = true}), llama_sampler_free) {
    const auto add = [&](llama_sampler* stage) { llama_sampler_chain_add(chain_.get(), stage); };
    const std::vector<llama_logit_bias> biased = biases(vocabulary, settings);
    shortlist_ = shortlist_size(vocabulary, settings, count(biased), longest);
    if (!biased.empty()) add(llama_sampler_init_logit_bias(vocabulary.size(), count(biased), biased.data()));

    if (settings.mirostat == 0) {
        for (const Stage stage : settings.stages) {
            if (stage != Stage::adaptive_p) add(make_stage(stage, vocabulary, settings, longest));
        }
        // Adaptive-p picks the token, so it goes last wherever it is named.
        const bool adaptive = std::ranges::count(settings.stages, Stage::adaptive_p) > 0;
        add(adaptive ? make_stage(Stage::adaptive_p, vocabulary, settings, longest)
                     : llama_sampler_init_dist(settings.seed));
        if (!adaptive) dice_ = dice_for(settings);
    } else {
        const float tau = settings.mirostat_tau;
        const float eta = settings.mirostat_eta;
        add(llama_sampler_init_temp(settings.temperature));
        add(settings.mirostat == 1
                ? llama_sampler_init_mirostat(vocabulary.size(), settings.seed, tau, eta, kMirostatSample)
                : llama_sampler_init_mirostat_v2(settings.seed, tau, eta));
    }

    const int remembered = std::max(look_back(settings.repeat_last_n, count(prompt)),
                                    look_back(settings.dry_penalty_last_n, count(prompt)));
    for (const Token token : prompt.last(remembered)) {
        if (!is_image_token(token)) llama_sampler_accept(chain_.get(), token);
    }
}

Sampler::~Sampler() = default;

Token Sampler::pick(std::span<const float> logits) {
    select_best(logits, shortlist_, candidates_);
    llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
    llama_sampler_apply(chain_.get(), &array);
    survivors_ = {array.data, array.size};
    if (array.selected < 0 || array.selected >= count(survivors_))
        throw std::runtime_error("the samplers left no token");
    // The dice choose anew among the likelier tokens if the chain has picked one of those, which keeps each token's
    // probability and bounds the work. A second pick for the same token needs fresh chance.
    constexpr float kLikelier = 1.0F / 1024;
    const llama_token_data* picked = &survivors_[array.selected];
    if (std::exchange(has_picked_, true) || !dice_ || picked->p < kLikelier) return picked->id;
    double best = -std::numeric_limits<double>::infinity();
    for (const llama_token_data& entry : survivors_) {
        if (entry.p < kLikelier) continue;
        if (const double score = std::log(entry.p) + dice_->noise(entry.id); score > best) {
            best = score;
            picked = &entry;
        }
    }
    return picked->id;
}

void Sampler::accept(Token token) {
    llama_sampler_accept(chain_.get(), token);
    has_picked_ = false;
    if (dice_) dice_ = dice_->after(1);
}

Logprobs Sampler::sampled_logprobs(Token chosen, int top) const {
    Logprobs logprobs;
    for (const llama_token_data& entry : survivors_) {
        if (entry.id == chosen) logprobs.chosen = entry.p;
        if (entry.p > 0) logprobs.top.push_back({entry.id, entry.p});
    }
    const int kept = std::min(top, count(logprobs.top));
    std::ranges::partial_sort(logprobs.top, logprobs.top.begin() + kept, std::greater{}, &Likelihood::value);
    logprobs.top.resize(kept);
    logprobs.top.shrink_to_fit();
    return logprobs;
}

}  // namespace reprise::engine
