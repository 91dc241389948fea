#pragma once

#include <gtest/gtest.h>

#include "../environment.h"
#include "graphs.h"

namespace reprise::testing {

// Holds both back ends' results against exact ones, over all shapes of a test.
class Kernel : public ::testing::Test {
protected:
    void SetUp() override {
        if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "the kernels need AVX2";
        ASSERT_NE(Backends::get().own, nullptr);
    }

    static unsigned seeds(int for_each) { return for_each * test_seeds(); }

    // `tolerance` bounds the error of any one value, as a share of a typical value.
    void compare(Graph& graph, const ggml_tensor* result, std::span<const double> exact, double tolerance) {
        graph.run(Backends::get().stock, 1);
        const std::vector<float> stock = values_of(result);
        graph.run(Backends::get().own, 1);
        const std::vector<float> own = values_of(result);
        graph.run(Backends::get().own, graph.between(2, 5));
        ASSERT_TRUE(values_of(result) == own) << "the number of threads changed the result, or it is not a number";

        ASSERT_EQ(exact.size(), own.size());
        double power = 0;
        for (const double value : exact) power += value * value / static_cast<double>(exact.size());
        for (std::size_t i = 0; i < exact.size(); ++i) {
            ASSERT_NEAR(own[i], exact[i], tolerance * std::sqrt(power)) << "value " << i;
            own_squares_ += std::pow(own[i] - exact[i], 2) / power;
            stock_squares_ += std::pow(stock[i] - exact[i], 2) / power;
        }
    }

    // The kernels' root mean square error over ggml's. It is exactly 1 if they left the work to ggml.
    double error_ratio() const {
        const double ratio = std::sqrt(own_squares_ / stock_squares_);
        std::cout << "error over ggml's: " << ratio << "\n";
        return ratio;
    }

private:
    double own_squares_ = 0;
    double stock_squares_ = 0;
};

}  // namespace reprise::testing
