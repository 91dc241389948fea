// Makes a real drafter's guesses right or wrong at will, and keeps the logits that it really gave.
#pragma once

#include <map>
#include <random>

#include "clients.h"
#include "speculation/drafter.h"

namespace reprise::testing {

class Prompter : public speculation::Drafter {
public:
    struct Draft {
        Tokens tokens;    // The reply so far, and the guesses before this one.
        int guessed = 0;  // How many of them are guesses.
        std::vector<float> logits;
    };

    // Without a real drafter it only guesses.
    Prompter(speculation::Drafter* real, const Clients& clients, int vocabulary_size)
        : real_(real != nullptr ? real : &mute_),
          clients_(clients),
          vocabulary_size_(vocabulary_size),
          random_(count(clients.made)) {}

    void start() override { real_->start(); }
    void release(int sequence) override { real_->release(sequence); }
    bool do_idle_work() override { return real_->do_idle_work(); }

    bool keep_up(int sequence, const cache::Prompt& so_far) override {
        open_[sequence] = {.tokens = so_far.tokens, .guessed = -1};
        open_[sequence].tokens.pop_back();
        return real_->keep_up(sequence, so_far);
    }

    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override {
        std::vector<std::span<const float>> rows = real_->draft(proposals);
        guesses_.assign(proposals.size(), std::vector<float>(vocabulary_size_));
        for (int i = 0; i < count(proposals); ++i) {
            Draft& draft = open_.at(proposals[i].sequence);
            draft.tokens.push_back(proposals[i].token);
            ++draft.guessed;
            if (!rows[i].empty()) drafts.push_back({draft.tokens, draft.guessed, {rows[i].begin(), rows[i].end()}});
            guesses_[i][random_() % 5 == 0 ? '?' : truth_after(draft.tokens)] = 30;
            rows[i] = guesses_[i];
        }
        return rows;
    }

    void drop_drafts() override { real_->drop_drafts(); }

    std::vector<Draft> drafts;

private:
    // It has no logits of its own.
    struct Mute : speculation::Drafter {
        std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override {
            return std::vector<std::span<const float>>(proposals.size());
        }
        void drop_drafts() override {}
    };

    Token truth_after(const Tokens& tokens) const {
        for (const auto& request : clients_.made) {
            const int said = count(tokens) - count(request->prompt);
            if (request->ended || said < 0 || said >= count(request->reply)) continue;
            if (common_prefix(tokens, request->prompt) == count(request->prompt)) return request->reply[said];
        }
        return '!';
    }

    Mute mute_;
    speculation::Drafter* real_;
    const Clients& clients_;
    int vocabulary_size_;
    std::mt19937 random_;
    std::map<int, Draft> open_;
    std::vector<std::vector<float>> guesses_;
};

}  // namespace reprise::testing
