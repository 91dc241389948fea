// A back end for each instruction set: the real one where the processor has it, and else an emulation.
#pragma once

#include <map>
#include <string>

#include "../kernel_counts.h"
#include "graphs.h"

#ifdef REPRISE_EMULATES
namespace reprise::kernels {
namespace emulated_avx_vnni {
extern const Routines kRoutines;
}
namespace emulated_avx512 {
extern const Routines kRoutines;
}
}  // namespace reprise::kernels
#endif

namespace reprise::testing {

inline const std::map<std::string, ggml_backend_ptr>& backends_by_set() {
    static const auto kBackends = [] {
        const auto usable = plugin_function<decltype(kernels::usable_sets)>("reprise_usable_sets")();
        std::vector sets(usable.begin(), usable.end());
#ifdef REPRISE_EMULATES
        sets.insert(sets.end(), {&kernels::emulated_avx_vnni::kRoutines, &kernels::emulated_avx512::kRoutines});
#endif
        const auto use = plugin_function<void(const kernels::Routines*)>("reprise_use_set");
        std::map<std::string, ggml_backend_ptr> backends;
        for (const kernels::Routines* set : sets) {
            if (backends.contains(set->name)) continue;
            use(set);
            backends[set->name].reset(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
        }
        use(usable.back());
        return backends;
    }();
    return kBackends;
}

}  // namespace reprise::testing
