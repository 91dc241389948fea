// Decides which operations stay with ggml because it is faster on this processor. Until `start` is called, none does.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "contest.h"

namespace reprise::kernels {

class Referee {
public:
    using Contest = std::function<Result(Subject)>;
    using Report = void (*)(const char* line);

    // `record` has lines that were reported before. A subject without one gets a contest when it is first met, unless
    // `contest` is empty.
    void start(std::string_view record, Contest contest, Report report);

    // Whether ggml should compute the node, in plain memory.
    bool leaves_to_ggml(const ggml_tensor& node);
    // Whether ggml should give a matmul's weights its own layout, which only ggml can compute with.
    bool lets_repack(const ggml_tensor& node);

private:
    std::optional<Result> result_for(const ggml_tensor& node);

    std::mutex mutex_;
    std::map<std::string, Result, std::less<>> recorded_;
    std::map<Subject, std::optional<Result>> results_;
    Contest contest_;
    Report report_ = nullptr;
};

}  // namespace reprise::kernels
