#include "referee.h"

#include <algorithm>
#include <sstream>

#include "routines.h"

namespace reprise::kernels {
namespace {

// A smaller lead of ggml's is within the noise of a contest.
constexpr int kClearLead = 95;
// Batches up to this size, which verify drafts, stay with whoever computes a single token.
constexpr Index kMaxFewTokens = 8;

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

Index tokens_of(const ggml_tensor& node) {
    switch (node.op) {
        case GGML_OP_MUL_MAT: return ggml_nrows(&node);
        case GGML_OP_GATED_DELTA_NET: return node.src[2]->ne[2];
        default: return node.ne[2];
    }
}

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
    return result && result->plain[tokens_of(node) <= kMaxFewTokens ? 0 : 1] < kClearLead;
}

// Decode and prefill count alike, each against the faster of the two that can work in plain memory.
bool Referee::lets_repack(const ggml_tensor& node) {
    const std::optional<Result> result = result_for(node);
    if (!result) return false;
    const auto share = [&](std::size_t size) {
        return 100.0 * result->repacked[size] / std::min(100, result->plain[size]);
    };
    return share(0) * share(1) < kClearLead * kClearLead;
}

}  // namespace reprise::kernels
