#include "referee.h"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace reprise::kernels {
namespace {

// A smaller lead of ggml's is within the noise of a contest.
constexpr int kClearLead = 95;

std::string name_of(Subject subject) {
    const std::string type = ggml_type_name(subject.type);
    switch (subject.operation) {
        case GGML_OP_MUL_MAT: return type + " matmul";
        case GGML_OP_MUL_MAT_ID: return type + " experts";
        case GGML_OP_FLASH_ATTN_EXT: return type + " attention";
        default: return "delta net";
    }
}

int lowest_of(const Result& result) {
    return std::min(std::ranges::min(result.plain), std::ranges::min(result.repacked));
}

// Decode and prefill count alike. They get one verdict, since ggml rounds otherwise than the kernels, and a result
// from the cache must not depend on the size of the batch that computed it.
double mean_of(const std::array<int, 2>& percents) { return std::sqrt(1.0 * percents[0] * percents[1]); }

}  // namespace

void Referee::start(std::string_view record, Contest contest, Report report) {
    const std::scoped_lock lock(mutex_);
    contest_ = std::move(contest);
    report_ = report;
    results_.clear();
    recorded_.clear();
    std::istringstream lines{std::string(record)};
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words(line);
        std::string name;
        Result result{};
        std::getline(words, name, ':') >> result.plain[0] >> result.plain[1] >> result.repacked[0] >>
            result.repacked[1];
        if (words && lowest_of(result) > 0) recorded_[name] = result;
    }
}

std::optional<Result> Referee::result_for(const ggml_tensor& node) {
    const Subject subject{node.op, node.src[node.op == GGML_OP_FLASH_ATTN_EXT ? 1 : 0]->type};
    const std::scoped_lock lock(mutex_);
    if (const auto known = results_.find(subject); known != results_.end()) return known->second;
    const std::string name = name_of(subject);
    if (const auto line = recorded_.find(name); line != recorded_.end()) return results_[subject] = line->second;
    if (!contest_) return results_[subject] = std::nullopt;

    Result result = contest_(subject);
    // The result is kept for good, so ggml has to win twice.
    if (lowest_of(result) < kClearLead) {
        const Result again = contest_(subject);
        for (std::size_t size = 0; size < 2; ++size) {
            result.plain[size] = std::max(result.plain[size], again.plain[size]);
            result.repacked[size] = std::max(result.repacked[size], again.repacked[size]);
        }
    }
    std::string line = name + ":";
    for (const int percent : {result.plain[0], result.plain[1], result.repacked[0], result.repacked[1]})
        line += " " + std::to_string(percent);
    report_(line.c_str());
    return results_[subject] = result;
}

bool Referee::leaves_to_ggml(const ggml_tensor& node) {
    const std::optional<Result> result = result_for(node);
    return result && mean_of(result->plain) < kClearLead;
}

bool Referee::lets_repack(const ggml_tensor& node) {
    const std::optional<Result> result = result_for(node);
    return result && 100 * mean_of(result->repacked) < kClearLead * std::min(100.0, mean_of(result->plain));
}

}  // namespace reprise::kernels
