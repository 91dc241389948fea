#pragma once

#include <ggml.h>

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "routines.h"
#include "worker.h"

namespace reprise::kernels {

class Chain;
class Matmuls;
class Referee;

// Memory that steps pass on to later ones. It moves when it grows.
class Scratch {
public:
    void reserve(std::size_t bytes);

    template <class Element>
    Element* as() const {
        return reinterpret_cast<Element*>(lines_.get());
    }

private:
    struct alignas(kCacheLine) Line {
        std::array<std::byte, kCacheLine> bytes;
    };
    std::unique_ptr<Line[]> lines_;  // NOLINT(modernize-avoid-c-arrays): a vector would touch every page
    std::size_t bytes_ = 0;
};

// The nodes that ggml's threads run in place of a graph: those left to ggml, and the kernels' steps.
class Plan {
public:
    using Work = std::function<void(const Worker&)>;

    explicit Plan(const Routines& routines) : routines_(&routines) {}

    const Routines& routines() const { return *routines_; }
    void clear();
    void keep(ggml_tensor& node);
    // These drop a node whose work a step does: an earlier one that was kept, or the next one that computes.
    void take_back(const ggml_tensor& node);
    void drop_ahead(const ggml_tensor& node) { dropped_ahead_ = &node; }
    bool is_dropped(const ggml_tensor& node) const { return &node == dropped_ahead_; }
    // Adds a step. Every thread runs `work`, and a barrier follows.
    void add(Work work);
    std::vector<ggml_tensor*>& nodes() { return nodes_; }

    // Ask this only of a matmul, attention or a delta net that the kernels can compute.
    bool is_faster_in_ggml(const ggml_tensor& node) const;
    Referee* referee = nullptr;

    // The last step, if it is of a kind that later nodes can join.
    Chain* open_chain = nullptr;
    Matmuls* open_matmuls = nullptr;

    Scratch activations;  // A matmul's activations, quantized. It is sized before any step is planned.
    // The tensor that `activations` holds after the steps so far, and in what form.
    const ggml_tensor* quantized = nullptr;
    decltype(Multiplier::quantize) quantized_by = nullptr;
    Scratch partial_results;

private:
    struct Step {
        ggml_tensor node{};
        Work work;
        Claims* claims = nullptr;
        std::uint64_t number = 0;
    };
    const Routines* routines_;
    std::deque<Step> steps_;
    std::vector<ggml_tensor*> nodes_;
    const ggml_tensor* dropped_ahead_ = nullptr;
    Claims claims_;
    std::uint64_t steps_ever_ = 0;
};

}  // namespace reprise::kernels
