#include "engine/kernels.h"

#include <ggml-backend.h>

#include "engine/backends.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

template <class Function>
Function* kernel_function(const char* name) {
    ggml_backend_reg_t plugin = ggml_backend_reg_by_name("reprise");
    return plugin == nullptr ? nullptr : reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(plugin, name));
}

}  // namespace

bool load_kernels() {
    start();
    static const bool kIsLoaded = load_kernel_plugin();
    return kIsLoaded;
}

std::string kernel_instructions() {
    auto* name = kernel_function<const char*()>("reprise_instructions");
    return name == nullptr ? "" : name();
}

void let_kernels_compete(const std::string& record, bool times_anyway, void (*report)(const char*)) {
    auto* compete = kernel_function<void(const char*, bool, void (*)(const char*))>("reprise_compete");
    require(compete != nullptr, "the kernels are not loaded, or are of another version of reprise");
    compete(record.c_str(), times_anyway, report);
}

}  // namespace reprise::engine
