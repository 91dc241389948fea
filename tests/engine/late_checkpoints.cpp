#include "late_checkpoints.h"

#include <llama.h>

#include <cstring>
#include <optional>
#include <vector>

#include "engine/context_handle.h"

// The linker sends the product's calls to the wrapper below, under names of its choosing.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" decltype(llama_state_seq_set_data_ext) __real_llama_state_seq_set_data_ext;

namespace {

// Offsets in a recurrent state's bytes.
constexpr std::size_t kCellCount = 8;
constexpr std::size_t kPosition = 12;

std::optional<reprise::engine::ContextHandle> scratch;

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

extern "C" std::size_t __wrap_llama_state_seq_set_data_ext(llama_context* context, const std::uint8_t* state,
                                                           std::size_t size, llama_seq_id sequence,
                                                           std::uint32_t flags) {
    if (!scratch || flags != LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY || state[kCellCount] == 0) {
        return __real_llama_state_seq_set_data_ext(context, state, size, sequence, flags);
    }
    return __real_llama_state_seq_set_data_ext(context, one_token_later(*scratch, state, size).data(), size, sequence,
                                               flags);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)

namespace reprise::testing {

LateCheckpoints::LateCheckpoints(const engine::Model& model, const engine::ContextSettings& settings) {
    scratch.emplace(model, settings);
}

LateCheckpoints::~LateCheckpoints() { scratch.reset(); }

}  // namespace reprise::testing
