#include "explain/run_labels.h"

#include <map>

#include "kv/prefix_hash.h"

namespace reprise::explain {

Digest digest_of_prompt(const Path& prompt) { return kv::PrefixHash(prompt).digest(); }

std::vector<RunLabel> label_runs(const cache::TreeSnapshot& snapshot, const Scope& scope,
                                 std::span<const Record> records) {
    std::multimap<int, const Record*> by_length;
    for (const Record& record : records) by_length.emplace(record.report.prompt, &record);

    struct PathEnd {
        kv::PrefixHash hash;
        bool is_known = false;
        bool is_leaf = true;
    };
    // The root comes first, so a run's number is its index.
    std::vector<PathEnd> ends = {{.hash = kv::PrefixHash({scope, {}})}};
    std::vector<RunLabel> labels;
    for (const cache::TreeSnapshot::Run& run : snapshot.runs) {
        ends[run.parent].is_leaf = false;
        PathEnd end{.hash = ends[run.parent].hash, .is_known = ends[run.parent].is_known};
        RunLabel& label = labels.emplace_back();
        TokenSpan rest = run.tokens;
        for (auto next = by_length.upper_bound(run.begin); next != by_length.end() && next->first <= run.end; ++next) {
            const int step = next->first - (run.end - count(rest));
            end.hash.advance(rest.first(step));
            rest = rest.subspan(step);
            if (end.hash.digest() == next->second->prompt_digest) label.records.push_back(next->second);
        }
        end.hash.advance(rest);
        end.is_known = end.is_known || !label.records.empty();
        ends.push_back(end);
    }
    for (std::size_t i = 0; i < labels.size(); ++i) {
        if (const PathEnd& end = ends[i + 1]; end.is_leaf && !end.is_known) labels[i].unknown_path = end.hash.digest();
    }
    return labels;
}

}  // namespace reprise::explain
