// Each test shows one trap of docs/engine.md in libllama itself: ContextHandle only forwards the calls. A test that
// fails after an upgrade means that the trap has changed or gone, and that its workaround needs another look.
#include <llama-cpp.h>

#include "engine/assertions.h"
#include "exactness.h"

namespace reprise::testing {
namespace {

using engine::Part;

engine::ContextSettings trap_settings(int size = 256, int rollback = 0) {
    engine::ContextSettings settings = context_settings(3);
    settings.size = size;
    settings.rollback = rollback;
    settings.extra_spares = 0;
    return settings;
}

struct RawContext {
    explicit RawContext(const std::string& family, const engine::ContextSettings& settings = trap_settings())
        : model(load(family)), handle(model, settings) {}

    // Computes made-up tokens at the positions [from, to), and returns the logits after the last.
    std::vector<float> run(int sequence, int from, int to) const {
        int last = 0;
        for (int position = from; position < to; ++position) {
            last = handle.add(sequence, position, 32 + (position % 400), position + 1 == to);
            if (position + 1 == to || last + 1 == handle.batch_size()) handle.submit();
        }
        const std::span<const float> logits = handle.logits(last, model.vocabulary().size());
        return {logits.begin(), logits.end()};
    }

    std::vector<std::byte> state(int sequence, Part part) const {
        std::vector<std::byte> bytes(handle.state_size(sequence, part));
        handle.save(sequence, bytes, part);
        return bytes;
    }

    llama_memory_t memory() const { return llama_get_memory(handle.get()); }

    engine::Model model;
    engine::ContextHandle handle;
};

// Whether `call` fails one of the engine's assertions, which would otherwise end the process.
template <class Call>
bool aborts(const Call& call) {
    try {
        const engine::ThrowingAssertions guard;
        call();
    } catch (const engine::Error& error) {
        return std::string_view(error.what()).find("the engine gave up") != std::string_view::npos;
    }
    return false;
}

TEST(Trap, AnEmptyRangeStillCopiesRecurrentState) {
    const RawContext raw("qwen35");
    raw.run(0, 0, 8);
    raw.handle.share(0, 1, 0, 0);
    EXPECT_EQ(raw.handle.state_size(1, Part::checkpoint), raw.handle.state_size(0, Part::checkpoint));
}

TEST(Trap, LoadingAnEmptyWindowChangesNothing) {
    const RawContext raw("gemma4");
    const std::vector<std::byte> empty = raw.state(0, Part::checkpoint);
    raw.run(0, 0, 8);
    raw.handle.load(0, empty, Part::checkpoint);
    EXPECT_GT(raw.handle.state_size(0, Part::checkpoint), empty.size());
}

TEST(Trap, RemovingATailSucceedsAlthoughTheWindowBeforeItIsGone) {
    const RawContext raw("gemma4", trap_settings(768));
    raw.run(0, 0, 600);
    ASSERT_GT(llama_memory_seq_pos_min(raw.memory(), 0), 10);
    EXPECT_TRUE(raw.handle.remove(0, 10));
}

TEST(Trap, AFullSizeWindowCacheStillForgets) {
    const RawContext owner("gemma4", trap_settings(768));
    llama_context_params params = engine::context_params(trap_settings(768));
    params.swa_full = true;
    RawContext raw("gemma4");
    raw.handle = engine::ContextHandle(raw.model, params, owner.handle);
    raw.run(0, 0, 128);
    const std::size_t one_window = raw.handle.state_size(0, Part::checkpoint);
    raw.run(0, 128, 256);
    EXPECT_EQ(raw.handle.state_size(0, Part::checkpoint), one_window);

    // Freeing the first cell makes the search for free ones start there, and go on through the old ones.
    ASSERT_EQ(llama_memory_seq_pos_min(raw.memory(), 0), 0);
    llama_memory_seq_rm(raw.memory(), 0, 0, 1);
    raw.run(1, 0, 8);
    EXPECT_GT(llama_memory_seq_pos_min(raw.memory(), 0), 1);
}

TEST(Trap, ALoadNeedsFreeCellsForTheWholeBlock) {
    const RawContext raw("qwen3");
    raw.run(0, 0, 130);
    EXPECT_THROW(raw.handle.load(1, raw.state(0, Part::all), Part::all), engine::Error);
}

TEST(Trap, AGapInTheKvIsAccepted) {
    const RawContext raw("qwen3");
    raw.run(0, 0, 8);
    raw.handle.share(0, 1, 0, 2);
    raw.handle.share(0, 1, 6, 8);
    EXPECT_NO_THROW(raw.run(1, 8, 9));
}

TEST(Trap, AFailedLoadErasesWhatTheSequenceHad) {
    const RawContext raw("qwen3");
    raw.run(0, 0, 8);
    const std::vector<std::byte> state = raw.state(0, Part::all);
    EXPECT_THROW(raw.handle.load(0, std::span(state).first(state.size() / 2), Part::all), engine::Error);
    EXPECT_NE(raw.handle.length(0), 8);
}

TEST(Trap, NanInAFreedCellReachesOtherSequences) {
    const RawContext raw("qwen3");
    raw.run(0, 0, 8);
    std::vector<std::byte> state = raw.state(0, Part::all);
    std::ranges::fill(std::span(state).last(sizeof(float)), std::byte{0xFF});  // A value of the last token.
    raw.handle.load(1, state, Part::all);
    raw.handle.remove(1, 0);
    EXPECT_FALSE(engine::are_usable(raw.run(0, 8, 9)));
}

// Computes 12 tokens in two calls that meet at `split`, rolls back two, and returns the error of the next logits in
// `sequence`, which gets a copy of the state unless it is 0.
double error_after_rollback(int split, int sequence) {
    const RawContext raw("qwen35", trap_settings(256, 3));
    const std::vector<float> expected = raw.run(0, 0, 11);
    raw.handle.wipe();
    raw.run(0, 0, split);
    raw.run(0, split, 12);
    EXPECT_TRUE(raw.handle.remove(0, 10));
    if (sequence != 0) raw.handle.share(0, sequence, 0, 10);
    return largest_gap(expected, raw.run(sequence, 10, 11));
}

TEST(Trap, RollingBackAWholeCallGivesAWrongState) {
    EXPECT_LE(error_after_rollback(8, 0), tolerance());
    EXPECT_GT(error_after_rollback(10, 0), kSurelyWrong);
}

TEST(Trap, ACopyLosesARollback) { EXPECT_GT(error_after_rollback(8, 1), kSurelyWrong); }

TEST(Trap, ASecondRollbackInARowIsRefused) {
    const RawContext raw("qwen35", trap_settings(256, 3));
    raw.run(0, 0, 8);
    EXPECT_TRUE(raw.handle.remove(0, 7));
    EXPECT_FALSE(raw.handle.remove(0, 6));
}

TEST(Trap, ARangedCopyAbortsWithoutAUnifiedCache) {
    const engine::Model model = load("qwen3");
    llama_context_params params = engine::context_params(trap_settings());
    params.kv_unified = false;
    const llama_context_ptr context(llama_init_from_model(model.handle(), params));
    EXPECT_TRUE(aborts([&] { llama_memory_seq_cp(llama_get_memory(context.get()), 0, 1, 1, 2); }));
}

TEST(Trap, ShiftingQwen35Aborts) {
    const RawContext raw("qwen35");
    raw.run(0, 0, 8);
    EXPECT_TRUE(aborts([&] { llama_memory_seq_add(raw.memory(), 0, 4, 8, -1); }));
}

TEST(Trap, ANonCausalBatchLongerThanAMicroBatchAborts) {
    const RawContext raw("gemma4");
    llama_set_causal_attn(raw.handle.get(), false);
    EXPECT_TRUE(aborts([&] { raw.run(0, 0, trap_settings().micro_batch + 1); }));
}

TEST(Trap, PoolingAbortsUnlessTheSequencesDivideTheMicroBatch) {
    engine::ContextSettings settings = trap_settings();
    settings.pooling = engine::Pooling::mean;
    settings.sequences = 3;
    EXPECT_TRUE(aborts([&] { const RawContext raw("qwen3", settings); }));
}

TEST(Trap, OnlyTheFirstBiasOfATokenAppliesToAReorderedList) {
    const std::array biases = {llama_logit_bias{0, 1}, llama_logit_bias{0, 2}};
    const llama_sampler_ptr sampler(llama_sampler_init_logit_bias(2, biases.size(), biases.data()));
    std::array candidates = {llama_token_data{.id = 1}, llama_token_data{.id = 0}};
    llama_token_data_array list{.data = candidates.data(), .size = candidates.size(), .selected = -1};
    llama_sampler_apply(sampler.get(), &list);
    EXPECT_EQ(candidates[1].logit, 1);
}

}  // namespace
}  // namespace reprise::testing
