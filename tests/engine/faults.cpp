#include "faults.h"

#include <llama.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <vector>

#include "engine/context_handle.h"

// The linker sends the product's calls to the wrappers below, under names of its choosing.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" decltype(llama_state_seq_set_data_ext) __real_llama_state_seq_set_data_ext;
extern "C" decltype(llama_state_seq_get_data_ext) __real_llama_state_seq_get_data_ext;
extern "C" decltype(llama_process) __real_llama_process;
extern "C" decltype(llama_memory_seq_cp) __real_llama_memory_seq_cp;

namespace {

using reprise::testing::Operation;

constexpr std::int32_t kComputeFailed = -3;
// Offsets in a recurrent state's bytes.
constexpr std::size_t kCellCount = 8;
constexpr std::size_t kPosition = 12;

std::optional<reprise::engine::ContextHandle> scratch;
bool copies_ranges = true;
std::atomic<std::size_t> saved_bytes = 0;

struct Schedule {
    Operation operation = Operation::compute;
    int period = 0;
    int seen = 0;
};
std::optional<Schedule> schedule;

bool fails(Operation operation) {
    return schedule && schedule->operation == operation && ++schedule->seen % schedule->period == 0;
}

bool has_window(const llama_context* context) { return llama_model_n_swa(llama_get_model(context)) > 0; }

std::vector<std::uint8_t> one_token_later(const reprise::engine::ContextHandle& context, const std::uint8_t* state,
                                          std::size_t size) {
    llama_pos position = 0;
    std::memcpy(&position, state + kPosition, sizeof position);
    llama_memory_clear(llama_get_memory(context.get()), false);
    __real_llama_state_seq_set_data_ext(context.get(), state, size, 0, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
    const llama_pos next = position + 1;
    llama_batch_ext_clear(context.batch());
    llama_batch_ext_set_pos(context.batch(), llama_batch_ext_add_token(context.batch(), 0, 'a'), &next);
    llama_process(context.get(), LLAMA_PROCESS_TYPE_DECODE, context.batch());

    std::vector<std::uint8_t> late(size);
    llama_state_seq_get_data_ext(context.get(), late.data(), size, 0, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
    std::memcpy(&late[kPosition], &position, sizeof position);
    return late;
}

}  // namespace

extern "C" std::int32_t __wrap_llama_process(llama_context* context, llama_process_type type, llama_batch_ext* batch) {
    const std::int32_t status = __real_llama_process(context, type, batch);
    return fails(Operation::compute) ? kComputeFailed : status;
}

extern "C" void __wrap_llama_memory_seq_cp(llama_memory_t memory, llama_seq_id source, llama_seq_id target,
                                           llama_pos from, llama_pos to) {
    GGML_ASSERT(copies_ranges || (from <= 0 && to < 0));
    __real_llama_memory_seq_cp(memory, source, target, from, to);
}

extern "C" std::size_t __wrap_llama_state_seq_get_data_ext(llama_context* context, std::uint8_t* state,
                                                           std::size_t size, llama_seq_id sequence,
                                                           std::uint32_t flags) {
    if (scratch && flags == LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY && has_window(context)) {
        llama_memory_t memory = llama_get_memory(context);
        const llama_pos first = llama_memory_seq_pos_min(memory, sequence);
        if (first < llama_memory_seq_pos_max(memory, sequence)) llama_memory_seq_rm(memory, sequence, 0, first + 1);
    }
    const std::size_t written = __real_llama_state_seq_get_data_ext(context, state, size, sequence, flags);
    saved_bytes += written;
    return fails(Operation::save) ? 0 : written;
}

extern "C" std::size_t __wrap_llama_state_seq_set_data_ext(llama_context* context, const std::uint8_t* state,
                                                           std::size_t size, llama_seq_id sequence,
                                                           std::uint32_t flags) {
    std::vector<std::uint8_t> late;
    if (scratch && flags == LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY && !has_window(context) && state[kCellCount] != 0) {
        late = one_token_later(*scratch, state, size);
    }
    const std::size_t read =
        __real_llama_state_seq_set_data_ext(context, late.empty() ? state : late.data(), size, sequence, flags);
    return fails(Operation::load) ? 0 : read;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)

namespace reprise::testing {

std::size_t bytes_sent_to_host() { return saved_bytes; }

LateCheckpoints::LateCheckpoints(const engine::Model& model, const engine::ContextSettings& settings) {
    scratch.emplace(model, settings);
}

LateCheckpoints::~LateCheckpoints() { scratch.reset(); }

NoRangedCopies::NoRangedCopies() { copies_ranges = false; }

NoRangedCopies::~NoRangedCopies() { copies_ranges = true; }

Failures::Failures(Operation operation, int period) { schedule = {.operation = operation, .period = period}; }

Failures::~Failures() { schedule.reset(); }

}  // namespace reprise::testing
