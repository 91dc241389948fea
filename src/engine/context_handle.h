#pragma once

#include <memory>

#include "engine/model.h"
#include "engine/settings.h"

struct ggml_threadpool;
struct llama_batch_ext;
struct llama_context;
struct llama_context_params;

namespace reprise::engine {

// What the engine is asked for. Throws InvalidInput.
llama_context_params context_params(const ContextSettings& settings);

// Creates and owns a libllama context with its threads and its batch: unified, with one sequence more than asked for.
class ContextHandle {
public:
    ContextHandle(const Model& model, const ContextSettings& settings);

    llama_context* get() const { return context_.get(); }
    llama_batch_ext* batch() const { return batch_.get(); }

private:
    template <class T>
    using Owner = std::unique_ptr<T, void (*)(T*)>;

    Owner<ggml_threadpool> threads_{nullptr, nullptr};
    Owner<llama_context> context_;
    Owner<llama_batch_ext> batch_;
};

}  // namespace reprise::engine
