#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "engine/model.h"
#include "engine/settings.h"
#include "engine/thread_pools.h"

struct llama_batch_ext;
struct llama_context;
struct llama_context_params;

namespace reprise::engine {

// The effective micro-batch size: libllama clamps it to the batch size, and that to the context size.
int micro_batch_of(const ContextSettings& settings);
// The extra spares that the context gets: libllama limits its sequences, and a micro-batch must have room for all.
int extra_spares_of(const ContextSettings& settings);

// Whether the model is correct only in a context with a single sequence, which leaves no spare.
bool runs_alone(const Model& model, const ContextSettings& settings);

// Translate the settings into libllama's parameters. They throw InvalidInput.
llama_context_params context_params(const ContextSettings& settings);
llama_context_params context_params(const Model& model, const ContextSettings& settings);

// A part of a sequence's state. A checkpoint has the recurrent state and the sliding window's KV.
enum class Part : std::uint8_t { all, checkpoint };

// Owns a libllama context with its threads and its batch. The KV cache is unified, with the spare sequences after
// those asked for. The methods forward to libllama, and guard against none of its traps.
class ContextHandle {
public:
    ContextHandle(const Model& model, const ContextSettings& settings);
    // Creates the context of `target`'s draft head, which shares its threads.
    ContextHandle(const Model& head, const llama_context_params& params, const ContextHandle& target);

    // Frees the context. Only an assignment may follow.
    void close() {
        batch_.reset();
        context_.reset();
    }

    llama_context* get() const { return context_.get(); }
    llama_batch_ext* batch() const { return batch_.get(); }
    int batch_size() const;

    // Returns the token's index in the batch.
    int add(int sequence, int position, Token token, bool wants_logits) const;
    // Starts computing the batch, and empties it. A GPU may still be at work when this returns.
    void submit() const;
    void await() const;
    std::span<const float> logits(int index, int vocabulary_size) const;

    // One past the last position.
    int length(int sequence) const;
    // seq_cp: tags the cells [from, to) as `target`'s too. `target` also gets the recurrent state, whatever the range.
    void share(int source, int target, int from, int to) const;
    // seq_rm: removes the positions from `from` on. Returns false if libllama refuses.
    bool remove(int sequence, int from) const;

    // Zeroes all cells and states, which removing a sequence leaves as they are.
    void wipe() const;

    // Whether share() takes a range. The sequences 0 and 1 must be empty.
    bool can_share_ranges() const;
    // Whether the model has state besides full-attention KV.
    bool has_checkpoints() const;
    std::size_t state_size(int sequence, Part part) const;
    // Returns the bytes written: none after a failure.
    std::size_t save(int sequence, std::span<std::byte> out, Part part) const;
    // Returns the bytes that follow the state.
    std::span<const std::byte> load(int sequence, std::span<const std::byte> bytes, Part part) const;

private:
    template <class T>
    using Owner = std::unique_ptr<T, void (*)(T*)>;

    int offload_batch_ = 0;
    ThreadPools threads_;
    Owner<llama_context> context_;
    Owner<llama_batch_ext> batch_;
};

}  // namespace reprise::engine
