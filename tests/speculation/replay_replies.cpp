// Lets the controller draft for replies that are already known, and prices its calls. It reads a job from standard
// input, and prints each group's totals. Both are JSON; bench/edits.py is the user.
#include <spdlog/spdlog.h>

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "engine/model.h"
#include "speculation/controller.h"

namespace reprise::speculation {
namespace {

using Json = nlohmann::json;

class Replay {
public:
    Replay(const Json& job, const engine::Vocabulary& vocabulary)
        : vocabulary_(vocabulary),
          prices_(job.at("calls")),
          undo_{.free = job.at("rollback"), .can_replay = true},
          controller_({.copier = Speller::of(vocabulary)}, {}, first_costs(), std::nullopt) {}

    // Each reply has a scope of its own, or it could copy a later version of its file.
    void play(const Json& one) {
        const auto tokens_of = [&](const char* key) {
            return vocabulary_.tokenize(one.at(key).get<std::string>(), {});
        };
        const Tokens reply = tokens_of("reply");
        Tokens phrases;
        for (const Json& phrase : one.at("phrases")) {
            std::ranges::copy(vocabulary_.tokenize(phrase.get<std::string>(), {}), std::back_inserter(phrases));
            phrases.push_back(kEndOfPhrase);
        }
        cache::Prompt text{.tokens = tokens_of("prompt"), .scope = std::to_string(tokens_)};
        text.tokens.push_back(reply.front());
        History history;
        Undo undo = undo_;
        for (TokenSpan rest = TokenSpan(reply).subspan(1); !rest.empty(); ++calls_) {
            const Reply open{
                .so_far = &text, .longest_draft = kLongestDraft, .undo = undo, .history = &history, .phrases = phrases};
            const Tokens draft = controller_.plan({open}, {.call_tokens = 64, .cells = 64}).drafts.front();
            const int right = std::min(common_prefix(draft, rest), count(rest) - 1);
            const int rejected = count(draft) - right;
            controller_.record_call(1 + count(draft), price(1 + count(draft)) / 1e3);
            milliseconds_ += price(1 + count(draft)) + (rejected > undo.free ? price(1 + right) : 0);
            // As in the engine, a state that was just rolled back cannot be set aside for a long draft.
            undo.can_replay = rejected == 0 || rejected > undo.free;
            text.tokens.insert(text.tokens.end(), rest.begin(), rest.begin() + right + 1);
            rest = rest.subspan(right + 1);
            tokens_ += right + 1;
        }
    }

    Json totals() const { return {{"tokens", tokens_}, {"calls", calls_}, {"milliseconds", milliseconds_}}; }

private:
    double price(int tokens) const {
        const auto above = prices_.lower_bound(tokens);
        if (above->first == tokens) return above->second;
        const auto below = std::prev(above);
        return std::lerp(below->second, above->second, 1.0 * (tokens - below->first) / (above->first - below->first));
    }

    cache::Costs first_costs() const {
        const double token = (price(64) - price(8)) / 56e3;
        return {.token = token, .short_split = (price(1) / 1e3) - token};
    }

    engine::Vocabulary vocabulary_;
    std::map<int, double> prices_;
    Undo undo_;
    Controller controller_;
    int tokens_ = 0;
    int calls_ = 0;
    double milliseconds_ = 0;
};

Json replay(const Json& job) {
    engine::ModelSettings settings;
    settings.path = job.at("model").get<std::string>();
    const engine::Model model(settings);
    Json totals = Json::array();
    for (const Json& group : job.at("groups")) {
        Replay replay(job, model.vocabulary());
        for (const Json& one : group) replay.play(one);
        totals.push_back(replay.totals());
    }
    return totals;
}

}  // namespace
}  // namespace reprise::speculation

int main() {
    spdlog::set_level(spdlog::level::off);  // It would write to standard output.
    try {
        std::cout << reprise::speculation::replay(nlohmann::json::parse(std::cin)) << '\n';
        return 0;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
