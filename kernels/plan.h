#pragma once

#include <ggml.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "routines.h"

namespace reprise::kernels {

// One of the threads that run a step.
class Worker {
public:
    Worker(int number, int count, std::atomic<Index>& taken) : number_(number), count_(count), taken_(&taken) {}

    bool is_first() const { return number_ == 0; }
    int count() const { return count_; }

    // Calls `work` for this thread's share of the numbers below `pieces`. Use it only once in a step, because the
    // threads claim pieces from one counter.
    template <class Work>
    void share(Index pieces, const Work& work) const {
        for (Index piece = number_; piece < pieces;) {
            work(piece);
            piece = pieces <= count_ ? pieces : count_ + taken_->fetch_add(1, std::memory_order_relaxed);
        }
    }

    // Calls `work` for one run of the numbers below `items`. Each thread's run is as long.
    template <class Work>
    void split(Index items, const Work& work) const {
        for (Index item = items * number_ / count_; item < items * (number_ + 1) / count_; ++item) work(item);
    }

private:
    int number_;
    int count_;
    std::atomic<Index>* taken_;
};

// Memory that steps pass on to later ones. It is sized while they are planned, and may move until they run.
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
    void keep(ggml_tensor& node) { nodes_.push_back(&node); }
    // These drop a node whose work a step does: an earlier one that was kept, or the next one that computes.
    void take_back(const ggml_tensor& node);
    void drop_ahead(const ggml_tensor& node) { dropped_ahead_ = &node; }
    bool is_dropped(const ggml_tensor& node) const { return &node == dropped_ahead_; }
    // Adds a step. Every thread runs `work`, and a barrier follows.
    void add(Work work);
    std::vector<ggml_tensor*>& nodes() { return nodes_; }

    Scratch activations;  // A matmul's activations, quantized.
    // The tensor that `activations` holds after the steps so far, and in what form.
    const ggml_tensor* quantized = nullptr;
    decltype(Multiplier::quantize) quantized_by = nullptr;
    Scratch partial_results;

private:
    struct Step {
        ggml_tensor node{};
        Work work;
        alignas(kCacheLine) std::atomic<Index> taken = 0;
    };
    const Routines* routines_;
    std::deque<Step> steps_;
    std::vector<ggml_tensor*> nodes_;
    const ggml_tensor* dropped_ahead_ = nullptr;
};

}  // namespace reprise::kernels
