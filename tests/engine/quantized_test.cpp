// Exactness as users run the server: quantized weights, an f16 KV cache and flash attention, through reprise's kernels.
// Rounding makes logits depend on how a prompt was batched, so the tolerance is wider than with f32. These tests show
// that it is still narrow enough to catch a state that is one token off.
#include "../kernel_counts.h"
#include "exactness.h"

namespace reprise::testing {
namespace {

constexpr double kQuantizedTolerance = 0.2;

class Quantized : public Exactness {
protected:
    engine::ContextSettings settings_for(unsigned seed) const override {
        const engine::ContextSettings defaults;
        engine::ContextSettings settings = context_settings(seed);
        settings.flash_attention = defaults.flash_attention;
        settings.key_type = defaults.key_type;
        settings.value_type = defaults.value_type;
        return settings;
    }

    // Leaves out the tokens that the tiny models suppress: their logits are hugely negative, with rounding errors to
    // match, which would hide an error in the tokens that can be sampled.
    double gap(std::span<const float> cold, std::span<const float> got) const override {
        const float lowest = std::ranges::max(cold) - 15;
        double largest = 0;
        for (std::size_t token = 0; token < cold.size(); ++token) {
            if (cold[token] < lowest && got[token] < lowest) continue;
            largest = std::max(largest, largest_gap(cold.subspan(token, 1), got.subspan(token, 1)));
        }
        return largest;
    }

    // Runs `work`, and checks that the kernels computed each kind of node that they have for this model.
    template <class Work>
    void through_kernels(const Work& work) const {
        std::map<ggml_op, std::uint64_t> before;
        if (uses_kernels()) {
            for (const ggml_op op : {GGML_OP_MUL_MAT, GGML_OP_FLASH_ATTN_EXT}) before[op] = nodes_taken(op);
            for (const ggml_op op : {GGML_OP_GATED_DELTA_NET, GGML_OP_SSM_CONV}) {
                if (model().is_recurrent()) before[op] = nodes_taken(op);
            }
        }
        work();
        for (const auto& [op, taken] : before) EXPECT_GT(nodes_taken(op), taken) << ggml_op_name(op);
    }
};

TEST_P(Quantized, LogitsAreCloseToAColdRun) {
    Outcome outcome;
    through_kernels([&] {
        for (int seed = 1; seed <= (test_seeds() + 3) / 4; ++seed) play(seed, outcome);
    });
    EXPECT_LE(outcome.error, kQuantizedTolerance);
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(outcome.reused, outcome.prompt / 4);
    std::cout << "largest error " << outcome.error << ", reused " << outcome.reused << " of " << outcome.prompt << '\n';
}

class QuantizedCheckpoints : public Quantized {};

TEST_P(QuantizedCheckpoints, OneTokenOffIsCaught) {
    const LateCheckpoints fault(model(), settings_for(1));
    Outcome outcome;
    through_kernels([&] { play(1, outcome); });
    EXPECT_GT(outcome.error, 2 * kQuantizedTolerance);
    std::cout << "error of the wrong state " << outcome.error << '\n';
}

// Plain attention has no checkpoints, so its wrong state is a KV block.
class QuantizedBlocks : public Quantized {
protected:
    // Saves the KV of `saved`, restores it as the start of `prompt`, and prefills the rest.
    double error_after_restoring(TokenSpan saved, const Tokens& prompt) const {
        engine::Context context(model(), settings_for(1));
        const int length = count(saved);
        context.decode(std::array{engine::Feed{.sequence = 0, .tokens = saved}});
        std::vector<std::byte> block(context.shape().block.of(length));
        context.save_block(0, 0, length, block);
        context.begin_restore(1, 1, 0, prompt);
        context.append_block(1, {.from = 0, .to = length, .bytes = block});
        context.finish_restore(1, length, {});
        context.decode(std::array{engine::Feed{.sequence = 1, .tokens = TokenSpan(prompt).subspan(length)}});
        const std::vector<float> restored(context.logits(0).begin(), context.logits(0).end());
        context.clear_all();
        context.decode(std::array{engine::Feed{.sequence = 0, .tokens = prompt}});
        return gap(context.logits(0), restored);
    }
};

TEST_P(QuantizedBlocks, OneWrongTokenIsCaught) {
    double right = 0;
    double wrong = 0;
    through_kernels([&] {
        for (unsigned seed = 0; seed < 32; ++seed) {
            Clients random(seed, 0);
            Tokens prompt(100);
            for (Token& token : prompt) token = random.between(32, 500);
            Tokens saved(prompt.begin(), prompt.end() - 4);
            right = std::max(right, error_after_restoring(saved, prompt));
            ++saved.back();
            wrong = std::max(wrong, error_after_restoring(saved, prompt));
        }
    });
    EXPECT_LE(right, kQuantizedTolerance);
    EXPECT_GT(wrong, 2 * kQuantizedTolerance);
    std::cout << "largest error " << right << ", error of the wrong state " << wrong << '\n';
}

INSTANTIATE_TEST_SUITE_P(Families, Quantized, ::testing::Values("qwen35_q4_k", "gemma4_q4_0", "qwen3_q8_0"),
                         family_name);
INSTANTIATE_TEST_SUITE_P(Families, QuantizedCheckpoints, ::testing::Values("qwen35_q4_k", "gemma4_q4_0"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, QuantizedBlocks, ::testing::Values("qwen3_q8_0"), family_name);

}  // namespace
}  // namespace reprise::testing
