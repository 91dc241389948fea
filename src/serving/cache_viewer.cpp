#include "serving/cache_viewer.h"

#include <algorithm>

namespace reprise::serving {
namespace {

// Spells out the prompts of a tree. A run is spelled once, however many prompts share it.
class PromptSpeller {
public:
    PromptSpeller(const cache::TreeSnapshot& snapshot, const engine::Vocabulary& vocabulary)
        : snapshot_(snapshot), vocabulary_(vocabulary), texts_(snapshot.runs.size()) {}

    std::string text_through(int last) {
        std::vector<int> path;
        for (int index = last; index >= 0; index = snapshot_.runs[index].parent - 1) path.push_back(index);
        std::ranges::reverse(path);
        std::string text;
        for (const int index : path) {
            if (texts_[index].empty()) texts_[index] = vocabulary_.text(snapshot_.runs[index].tokens);
            text += texts_[index];
        }
        return text;
    }

private:
    const cache::TreeSnapshot& snapshot_;
    const engine::Vocabulary& vocabulary_;
    std::vector<std::string> texts_;
};

}  // namespace

CacheViewer::View CacheViewer::view(const ServedModel* model, const Scope& scope) {
    if (model == nullptr) return {.snapshot = files_.snapshot(scope), .disk = files_.use()};
    ModelRunner::CacheView loaded = model->view_cache(scope);
    View view{.snapshot = std::move(loaded.snapshot), .ram = loaded.ram, .disk = files_.use()};
    view.disk.budget = loaded.disk_budget;  // It shrinks while the disk is full.
    return view;
}

std::vector<std::string> CacheViewer::name_leaves(const ServedModel* model, const cache::TreeSnapshot& snapshot,
                                                  std::span<const explain::RunLabel> labels) {
    std::vector<std::string> names(labels.size());
    std::vector<int> unread;
    for (int index = 0; index < count(labels); ++index) {
        if (labels[index].unknown_path.empty()) continue;
        if (const auto name = names_.find(labels[index].unknown_path)) {
            names[index] = *name;
        } else {
            unread.push_back(index);
        }
    }
    if (model == nullptr || unread.empty()) return names;

    const explain::PromptNamer namer(model->chat_template());
    PromptSpeller speller(snapshot, model->vocabulary());
    for (const int index : unread) {
        names[index] = namer.name_of(speller.text_through(index));
        names_.put(labels[index].unknown_path, std::make_shared<const std::string>(names[index]), names[index].size());
    }
    return names;
}

}  // namespace reprise::serving
