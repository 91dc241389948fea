// The plug-in adds no device. It wraps ggml's CPU device, whose threads run the kernels as custom nodes among ggml's
// own. docs/kernels.md says why.
#include <ggml-backend-impl.h>
#include <ggml-cpp.h>
#include <ggml-impl.h>

#include <array>
#include <atomic>
#include <new>
#include <string_view>

#include "operations.h"
#include "referee.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

ggml_backend_device_i& stock_device() {
    static ggml_backend_device_i functions{};
    return functions;
}

const Routines*& chosen_set() {
    static const Routines* set = usable_sets().back();
    return set;
}

Referee& referee() {
    static Referee instance;
    return instance;
}

// Copies the stock back end's identity and context, so that thread settings reach the stock back end.
struct Backend : ggml_backend {
    ggml_backend_t stock = nullptr;
    Plan plan{*chosen_set()};
};

Backend& own(ggml_backend_t backend) { return *static_cast<Backend*>(backend); }

// Counts by operation the nodes that the kernels have taken, so that tests can tell who computed a result.
std::atomic<std::uint64_t>& taken_count(ggml_op operation) {
    static std::array<std::atomic<std::uint64_t>, GGML_OP_COUNT> counts{};
    return counts[operation];
}

std::uint64_t nodes_taken(ggml_op operation) { return taken_count(operation); }

bool plan_steps(Plan& plan, const NodeRef& ref) {
    const ggml_tensor& node = ref.node();
    switch (node.op) {
        case GGML_OP_MUL_MAT: return plan_rows(plan, node) || plan_matmul(plan, node);
        case GGML_OP_MUL_MAT_ID: return plan_matmul(plan, node);
        case GGML_OP_FLASH_ATTN_EXT: return plan_attention(plan, node);
        case GGML_OP_CONCAT: return plan_concatenation(plan, node);
        case GGML_OP_SSM_CONV: return plan_convolution(plan, node);
        case GGML_OP_GATED_DELTA_NET: return plan_delta_net(plan, ref);
        default: return plan_rows(plan, node);
    }
}

void make_plan(Plan& plan, const ggml_cgraph& graph) {
    plan.clear();
    for (int i = 0; i < graph.n_nodes; ++i) reserve_for_matmul(plan, *graph.nodes[i]);
    for (int i = 0; i < graph.n_nodes; ++i) {
        ggml_tensor& node = *graph.nodes[i];
        if (!computes(node)) continue;
        if (plan.is_dropped(node) || plan_steps(plan, NodeRef(graph, i))) {
            taken_count(node.op).fetch_add(1, std::memory_order_relaxed);
        } else {
            plan.keep(node);
        }
        if (plan.quantized != nullptr && overlap(node, *plan.quantized)) plan.quantized = nullptr;
    }
}

// NOLINTNEXTLINE(misc-const-correctness): ggml fixes the signature
ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    Plan& plan = own(backend).plan;
    try {
        make_plan(plan, *graph);
    } catch (const std::bad_alloc&) {
        return GGML_STATUS_ALLOC_FAILED;
    }
    ggml_cgraph planned = *graph;  // The copy keeps the use counts, by which ggml fuses its own nodes.
    planned.nodes = plan.nodes().data();
    planned.n_nodes = static_cast<int>(plan.nodes().size());
    planned.uid = 0;
    return ggml_backend_graph_compute(own(backend).stock, &planned);
}

void free_backend(ggml_backend_t backend) {
    const std::unique_ptr<Backend> owner(&own(backend));
    ggml_backend_free(owner->stock);
}

ggml_backend_t make_backend(ggml_backend_dev_t device, const char* params) {
    ggml_backend_t stock = stock_device().init_backend(device, params);
    if (stock == nullptr) return nullptr;
    auto backend = std::make_unique<Backend>();
    static_cast<ggml_backend&>(*backend) = *stock;
    backend->iface.graph_compute = compute;
    backend->iface.free = free_backend;
    backend->stock = stock;
    backend->plan.referee = &referee();
    return backend.release();
}

// The model loader calls this, with weights that have no data yet, to choose their buffer type. Refusing ggml's own
// layouts, for repacking and for AMX, keeps them in the file's layout, which the kernels read.
bool supports(ggml_backend_dev_t device, const ggml_tensor* node) {
    if (!stock_device().supports_op(device, node)) return false;
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return true;
    const ggml_tensor& weights = *node->src[0];
    const bool would_repack = weights.buffer != nullptr && weights.data == nullptr &&
                              weights.buffer->buft->device == device && !ggml_backend_buffer_is_host(weights.buffer);
    return !would_repack || !multiplies(*chosen_set(), *node) || referee().lets_repack(*node);
}

Result time_both(Subject subject) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    const ggml_backend_ptr kernels(make_backend(cpu, nullptr));
    const ggml_backend_ptr stock(stock_device().init_backend(cpu, nullptr));
    if (!kernels || !stock) throw std::bad_alloc();
    own(kernels.get()).plan.referee = nullptr;
    return hold_contest(subject, kernels.get(), stock.get());
}

// These are for src/engine/kernels.cpp, which describes them.
const char* instructions() { return chosen_set()->name; }

void compete(const char* record, bool times_anyway, Referee::Report report) {
    // docs/kernels.md has the figures for this one. GCC 12 takes Zen 4 for it, but that has AVX-512.
    const bool is_measured = __builtin_cpu_is("znver3") && usable_sets().size() == 1;
    const bool times = report != nullptr && (times_anyway || !is_measured);
    referee().start(record, times ? time_both : Referee::Contest(), report);
}

// For tests: back ends that are made from now on compute with this set.
void use_set(const Routines* set) { chosen_set() = set; }

void* find_function(ggml_backend_reg_t /*registration*/, const char* wanted) {
    const std::string_view name = wanted;
    if (name == "reprise_instructions") return reinterpret_cast<void*>(instructions);
    if (name == "reprise_compete") return reinterpret_cast<void*>(compete);
    if (name == "reprise_nodes_taken") return reinterpret_cast<void*>(nodes_taken);
    if (name == "reprise_usable_sets") return reinterpret_cast<void*>(usable_sets);
    if (name == "reprise_use_set") return reinterpret_cast<void*>(use_set);
    return nullptr;
}

}  // namespace
}  // namespace reprise::kernels

// ggml's CPU back end must be loaded first.
extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
    using namespace reprise::kernels;
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    if (cpu == nullptr || cpu->reg->api_version != GGML_BACKEND_API_VERSION) return nullptr;
    if (cpu->iface.init_backend != make_backend) stock_device() = cpu->iface;
    cpu->iface.init_backend = make_backend;
    cpu->iface.supports_op = supports;

    static ggml_backend_reg registration{
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = [](ggml_backend_reg_t) { return "reprise"; },
                  .get_device_count = [](ggml_backend_reg_t) -> std::size_t { return 0; },
                  .get_proc_address = find_function}};
    return &registration;
}
