#include "routines.h"

#include <vector>

namespace reprise::kernels {

namespace avx2 {
extern const Routines kRoutines;
}
namespace avx_vnni {
extern const Routines kRoutines;
}
namespace avx512 {
extern const Routines kRoutines;
}

std::span<const Routines* const> usable_sets() {
    static const std::vector<const Routines*> kSets = [] {
        std::vector sets = {&avx2::kRoutines};  // score.cpp has checked for this one.
        if (__builtin_cpu_supports("avxvnni")) sets.push_back(&avx_vnni::kRoutines);
        if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
            sets.push_back(&avx512::kRoutines);
        return sets;
    }();
    return kSets;
}

}  // namespace reprise::kernels
