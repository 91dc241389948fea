#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "../environment.h"
#include "../kernel_counts.h"
#include "sets.h"

namespace reprise::testing {

inline double exact_dot(const float* a, const float* b, Index size) {
    return std::inner_product(a, a + size, b, 0.0, std::plus(), [](double x, double y) { return x * y; });
}

// Holds both back ends' results against exact ones, over all shapes of a test.
class Kernel : public ::testing::Test {
protected:
    void SetUp() override {
        if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "the kernels need AVX2";
        ASSERT_NE(Backends::get().own, nullptr);
    }

    static unsigned seeds(int for_each) { return for_each * test_seeds(); }

    // Runs the graph with each instruction set, and returns their results. `tolerance` bounds the error of any one
    // value, as a share of a typical value.
    std::vector<std::vector<float>> compare(Graph& graph, const ggml_tensor* result, std::span<const double> exact,
                                            double tolerance) {
        double power = 0;
        for (const double value : exact) power += value * value / static_cast<double>(exact.size());
        const auto squares = [&](const std::vector<float>& values) {
            double sum = 0;
            for (std::size_t i = 0; i < exact.size(); ++i) sum += std::pow(values.at(i) - exact[i], 2) / power;
            return sum;
        };
        graph.run(Backends::get().stock, 1);
        stock_squares_ += squares(values_of(result));

        std::vector<std::vector<float>> results;
        for (const auto& [name, backend] : backends_by_set()) {
            SCOPED_TRACE(name);
            graph.run(backend, 1);
            const std::vector<float>& own = results.emplace_back(values_of(result));
            graph.run(backend, graph.between(2, 5));
            EXPECT_TRUE(values_of(result) == own) << "the number of threads changed the result, or it is not a number";
            const auto is_near = [&](float value, double wanted) {
                return std::abs(value - wanted) <= tolerance * std::sqrt(power);
            };
            const auto [value, wanted] = std::ranges::mismatch(own, exact, is_near);
            if (value != own.end())
                ADD_FAILURE() << "value " << value - own.begin() << " is " << *value << " for " << *wanted;
            own_squares_[name] += squares(own);
        }
        return results;
    }

    // The kernels' root mean square error over ggml's, with the worst set. It is exactly 1 if they left the work to
    // ggml.
    double error_ratio() const {
        double worst = 0;
        for (const auto& [name, squares] : own_squares_) {
            const double ratio = std::sqrt(squares / stock_squares_);
            std::cout << name << ": error over ggml's: " << ratio << "\n";
            worst = ratio < worst ? worst : ratio;
        }
        return worst;
    }

private:
    std::map<std::string, double> own_squares_;
    double stock_squares_ = 0;
};

}  // namespace reprise::testing
