#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "engine/model.h"
#include "engine/settings.h"
#include "engine/shortcut.h"
#include "engine/thread_pools.h"

struct llama_batch_ext;
struct llama_context;
struct llama_context_params;

namespace reprise::engine {

// The engine cuts a micro-batch down to the batch, and that to the context.
int micro_batch_of(const ContextSettings& settings);

// Whether the model computes rightly only in a context with one sequence, and so with no spare.
bool runs_alone(const Model& model, const ContextSettings& settings);

// What the engine is asked for. Throws InvalidInput.
llama_context_params context_params(const ContextSettings& settings);
llama_context_params context_params(const Model& model, const ContextSettings& settings);
llama_context_params head_params(const ContextSettings& settings, llama_context* target);

// Of a sequence's state. A checkpoint has the recurrent state and the window rows.
enum class Part : std::uint8_t { all, checkpoint };

// Creates and owns a libllama context with its threads and its batch: unified, with a spare sequence after those asked
// for. Its functions are the engine's own, and check nothing.
class ContextHandle {
public:
    ContextHandle(const Model& model, const ContextSettings& settings);
    // For the MTP head of `target`, whose threads it uses. Its batch is one micro-batch.
    ContextHandle(const Model& model, const ContextSettings& settings, const ContextHandle& target, Shortcut& shortcut);

    llama_context* get() const { return context_.get(); }
    llama_batch_ext* batch() const { return batch_.get(); }
    int batch_size() const;

    // Returns the token's index in the batch.
    int add(int sequence, int position, Token token, bool wants_logits) const;
    // Empties the batch. A GPU may still be at work when this returns.
    void submit() const;
    void await() const;
    std::span<const float> logits(int index, int vocabulary_size) const;

    // One past the last position.
    int length(int sequence) const;
    // Tags the rows [from, to) as those of `target` too. It also gets the recurrent state, whatever the range.
    void share(int source, int target, int from, int to) const;
    // Returns whether the engine agreed.
    bool remove(int sequence, int from) const;

    // Zeroes all cells and states, which removing a sequence leaves as they are.
    void wipe() const;

    // Whether share() takes a range. The sequences 0 and 1 must be empty.
    bool can_share_ranges() const;
    // Whether any state is more than full-attention rows.
    bool has_checkpoints() const;
    std::size_t state_size(int sequence, Part part) const;
    // Returns the bytes written: none after a failure.
    std::size_t save(int sequence, std::span<std::byte> out, Part part) const;
    // Returns the bytes that follow the state.
    std::span<const std::byte> load(int sequence, std::span<const std::byte> bytes, Part part) const;

private:
    template <class T>
    using Owner = std::unique_ptr<T, void (*)(T*)>;

    ThreadPools threads_;
    Owner<llama_context> context_;
    Owner<llama_batch_ext> batch_;
};

}  // namespace reprise::engine
