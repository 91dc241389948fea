#include "engine/thread_pools.h"

#include <llama.h>

#include <algorithm>

#include "base/os.h"

namespace reprise::engine {
namespace {

// The CPU back end is loaded at run time, so its functions are found by name.
template <class Function>
Function* cpu_function(const char* name) {
    return reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), name));
}

// Threads that share a CPU would spin while they wait for each other.
int within(const CpuMask& cpus, int threads) {
    return cpus.any() ? std::min(threads, static_cast<int>(cpus.count())) : threads;
}

ThreadPlacement batch_placement(const ContextSettings& settings) {
    const ThreadPlacement& own = settings.batch_placement;
    const ThreadPlacement& other = settings.placement;
    return {.cpus = own.cpus.any() ? own.cpus : other.cpus,
            .strict = own.strict ? own.strict : other.strict,
            .priority = own.priority ? own.priority : other.priority,
            .poll = own.poll ? own.poll : other.poll};
}

std::shared_ptr<ggml_threadpool> make_pool(int threads, const ThreadPlacement& placement) {
    static_assert(CpuMask().size() <= GGML_MAX_N_THREADS);
    ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    for (std::size_t cpu = 0; cpu < placement.cpus.size(); ++cpu) params.cpumask[cpu] = placement.cpus[cpu];
    params.strict_cpu = placement.strict.value_or(params.strict_cpu);
    if (placement.priority) params.prio = static_cast<ggml_sched_priority>(*placement.priority);
    if (placement.poll) params.poll = *placement.poll;
    // A pool that starts unpaused would set the affinity of this thread, and so of every thread that it starts.
    params.paused = placement != ThreadPlacement();
    return {cpu_function<decltype(ggml_threadpool_new)>("ggml_threadpool_new")(&params),
            cpu_function<decltype(ggml_threadpool_free)>("ggml_threadpool_free")};
}

}  // namespace

int thread_count(const ContextSettings& settings) {
    return settings.threads > 0 ? settings.threads : within(settings.placement.cpus, os::usable_cores());
}

int batch_thread_count(const ContextSettings& settings) {
    if (settings.batch_threads > 0) return settings.batch_threads;
    return settings.threads > 0 ? settings.threads : within(batch_placement(settings).cpus, os::usable_cores());
}

ThreadPools ThreadPools::make(const ContextSettings& settings) {
    const int threads = thread_count(settings);
    const int batch_threads = batch_thread_count(settings);
    const ThreadPlacement for_batches = batch_placement(settings);
    if (for_batches == settings.placement) return {.single = make_pool(std::max(threads, batch_threads), for_batches)};
    return {.single = make_pool(threads, settings.placement), .batch = make_pool(batch_threads, for_batches)};
}

void ThreadPools::attach(llama_context* context) const { llama_attach_threadpool(context, single.get(), batch.get()); }

}  // namespace reprise::engine
