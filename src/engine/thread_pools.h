#pragma once

#include <memory>

#include "engine/settings.h"

struct ggml_threadpool;
struct llama_context;

namespace reprise::engine {

int thread_count(const ContextSettings& settings);
int batch_thread_count(const ContextSettings& settings);

// A context's CPU threads. Without a pool, an engine built without OpenMP starts threads for every token.
struct ThreadPools {
    std::shared_ptr<ggml_threadpool> single;
    std::shared_ptr<ggml_threadpool> batch;  // Null unless its threads are placed otherwise.

    static ThreadPools make(const ContextSettings& settings);
    // The pools must outlive the context.
    void attach(llama_context* context) const;
};

}  // namespace reprise::engine
