// Seeded clients that change their histories as real ones do, and record every logit that they are given.
#pragma once

#include <atomic>
#include <memory>
#include <random>
#include <vector>

#include "images.h"
#include "scheduler/request.h"

namespace reprise::testing {

inline constexpr int kEndless = 1'000'000;

// One request. It "generates" a reply that was chosen beforehand.
class Recorder : public scheduler::Listener {
public:
    Recorder(Tokens prompt_tokens, Tokens reply_tokens, int patience)
        : prompt(std::move(prompt_tokens)), reply(std::move(reply_tokens)), patience_(patience) {}

    bool cancelled() const override { return patience_ <= 0; }
    void on_progress(const scheduler::Progress& /*progress*/) override { --patience_; }

    std::optional<Token> on_logits(std::span<const float> row, const scheduler::Report& /*so_far*/) override {
        --patience_;
        logits.emplace_back(row.begin(), row.end());
        return logits.size() < reply.size() ? std::optional(reply[logits.size() - 1]) : std::nullopt;
    }

    void on_end(const scheduler::Report& final_report) override {
        report = final_report;
        ended = true;
        ended.notify_all();
    }

    const Tokens prompt;
    const Tokens reply;
    Scope scope;
    std::vector<std::vector<float>> logits;
    scheduler::Report report;
    std::atomic<bool> ended = false;

private:
    int patience_;  // Events until it cancels.
};

class Clients {
public:
    Clients(unsigned seed, int context_size, const Album* pictures = nullptr)
        : album(pictures), random_(seed), context_size_(context_size) {}

    scheduler::Request next_request() {
        Tokens tokens = change_history();
        if (count(tokens) >= context_size_) tokens.resize(context_size_ - between(1, 12));
        tokens.resize(whole_below(tokens, count(tokens)));
        if (tokens.empty() || is_image_token(tokens.back())) tokens.push_back('.');
        // Short alphabets make replies repeat, so that they run along paths that exist.
        const Tokens reply = chance(0.3) ? Tokens(between(1, 6), 'r') : text(1, chance(0.3) ? 60 : 8);
        made.push_back(std::make_shared<Recorder>(tokens, reply, chance(0.15) ? between(0, 5) : kEndless));

        scheduler::Request request{.prompt = {.tokens = tokens}, .is_cached = !chance(0.04), .listener = made.back()};
        if (made.size() % 9 >= 7) request.prompt.scope = made.back()->scope = "another user";
        if (album != nullptr) request.prompt.tiles = album->tiles;
        for (int i = 0; i < count(tokens); ++i) {
            if (is_image_token(tokens[i]) && !is_inner_image_token(tokens[i]))
                request.prompt.structure.image_ends.push_back(i + 1);
            if (tokens[i] == kOpener) request.prompt.structure.message_starts.push_back(i + 1);
        }
        return request;
    }

    // Two of these fit the context at first, but not with their replies.
    scheduler::Request crowding_request() {
        const int length = (context_size_ / 2) - 40;
        made.push_back(std::make_shared<Recorder>(text(length, length), text(90, 90), kEndless));
        return {.prompt = {.tokens = made.back()->prompt}, .listener = made.back()};
    }

    // The most of a request's prompt that the other requests from `first` on had, in its scope.
    int known_since(int first, int request) const {
        const Path path{made[request]->scope, made[request]->prompt};
        int known = 0;
        for (int other = first; other < count(made); ++other) {
            Tokens tokens = made[other]->prompt;
            tokens.insert(tokens.end(), made[other]->reply.begin(), made[other]->reply.end());
            if (other != request) known = std::max(known, path.shared_with({made[other]->scope, tokens}));
        }
        return known;
    }

    int between(int lowest, int highest) { return lowest + static_cast<int>(random_() % (highest - lowest + 1)); }
    bool chance(double probability) { return between(0, 999) < 1000 * probability; }

    const Album* album;
    std::vector<std::shared_ptr<Recorder>> made;

private:
    static constexpr Token kOpener = 1;

    Tokens text(int lowest, int highest) {
        Tokens tokens(between(lowest, highest));
        for (Token& token : tokens) token = between(32, 500);
        return tokens;
    }

    Tokens with_message(Tokens tokens) {
        tokens.resize(whole_below(tokens, count(tokens)));
        tokens.push_back(kOpener);
        while (album != nullptr && chance(0.45))
            std::ranges::copy(album->images[between(0, count(album->images) - 1)], std::back_inserter(tokens));
        std::ranges::copy(text(3, chance(0.25) ? 330 : 50), std::back_inserter(tokens));
        tokens.insert(tokens.end(), {kOpener, 'a', '\n'});
        return tokens;
    }

    void change(Tokens& tokens, int index) {
        if (!is_image_token(tokens[index])) {
            tokens[index] = between(32, 500);
            return;
        }
        const int start = whole_below(tokens, index);
        const Tokens& other = album->images[between(0, count(album->images) - 1)];
        tokens.insert(tokens.erase(tokens.begin() + start, tokens.begin() + whole_above(tokens, start + 1)),
                      other.begin(), other.end());
    }

    Tokens change_history() {
        if (made.empty() || chance(0.08)) return with_message(with_message({}));
        const Recorder& earlier = *made[between(chance(0.7) ? std::max(0, count(made) - 4) : 0, count(made) - 1)];
        Tokens tokens = earlier.prompt;
        switch (between(0, 6)) {
            case 0: return tokens;                                            // Regenerate, or fork.
            case 1: tokens.resize(between(1, count(tokens))); return tokens;  // An earlier request.
            case 2: tokens.resize(between(0, count(tokens))); break;          // An edit.
            case 3: change(tokens, between(0, count(tokens) - 1)); break;     // One token differs.
            case 4: tokens.back() = '!'; break;                               // The reply comes back changed.
            default: tokens.insert(tokens.end(), earlier.reply.begin(), earlier.reply.end());
        }
        return with_message(tokens);
    }

    std::mt19937 random_;
    int context_size_;
};

}  // namespace reprise::testing
