#include "generate/constrained_decoder.h"

#include <cmath>

#include "base/text.h"
#include "generate/forced_text.h"

namespace reprise::generate {
namespace {

constexpr int kLongestBan = 16;

std::vector<Tokens> ways_to_call(const chat::ReplyFormat& format, const engine::Vocabulary& vocabulary) {
    std::vector<Tokens> ways(format.call_starts.size());
    std::ranges::transform(format.call_starts, ways.begin(), [&](auto& text) { return vocabulary.tokenize(text, {}); });
    if (!ways.empty() || !format.calls || format.calls->is_bare()) return ways;
    Tokens open = vocabulary.tokenize_rest(trim(format.calls->open.sample()));
    if (vocabulary.is_marker(open.front())) open.resize(1);
    return {open};
}

}  // namespace

void Rules::add_for_chat(const ReplySettings& settings, const chat::ReplyFormat& format,
                         const chat::ReplyParser& parser, const engine::Vocabulary& vocabulary) {
    if (settings.demands.tool_choice == grammar::ToolChoice::none) banned = ways_to_call(format, vocabulary);
    if (const std::vector<Tokens> ways = call_constraint ? ways_to_call(format, vocabulary) : std::vector<Tokens>();
        !ways.empty()) {
        call_opener = format.call_trigger.empty() ? ways.front() : vocabulary.tokenize(format.call_trigger, {});
    }
    budget = settings.reasoning.budget;
    if (!constraint && budget < 0) return;
    close = vocabulary.tokenize_rest(format.close);
    bridge = vocabulary.tokenize(format.bridge, {});
    budget_message = vocabulary.tokenize_rest(settings.reasoning.budget_message);
    opener = vocabulary.tokenize_rest(format.open);
    // A model with no special token for the opener is not known to reason at all.
    if (!parser.may_reason() || !vocabulary.is_marker(opener.front())) opener.clear();
}

ConstrainedDecoder::ConstrainedDecoder(const engine::Vocabulary& vocabulary, Rules rules, chat::ReplyParser parser,
                                       TokenSpan prompt)
    : vocabulary_(vocabulary),
      rules_(std::move(rules)),
      parser_(std::move(parser)),
      constraint_(rules_.constraint ? rules_.constraint->clone() : nullptr),
      recent_(prompt.end() - std::min(count(prompt), kLongestBan), prompt.end()) {
    if (constraint_ && !rules_.opener.empty()) phase_ = Phase::opening;
    if (parser_.is_reasoning()) phase_ = Phase::reasoning;
}

Token ConstrainedDecoder::choose(engine::Sampler& sampler, std::span<const float> logits) {
    const bool reasons = phase_ == Phase::reasoning && forced_.empty();
    if (reasons && rules_.budget >= 0 && reasoned_ >= rules_.budget && unfinished_character(last_bytes_) == 0) {
        end_reasoning(rules_.budget_message);
        // Harmony could simply begin another block.
        if (!rules_.opener.empty()) rules_.banned.emplace_back(rules_.opener).resize(std::min(2, count(rules_.opener)));
    }
    if (!forced_.empty()) return forced_.front();
    Token token = sampler.pick(logits);
    // Checking one token is far cheaper than a mask of the vocabulary, so mask only after a rejection.
    if (!allows(token)) token = choose_again(sampler, logits);
    if (!reasons || !constraint_ || !vocabulary_.ends_reply(token)) return token;
    end_reasoning({});
    return forced_.front();
}

void ConstrainedDecoder::end_reasoning(TokenSpan last_words) {
    for (const TokenSpan part : {last_words, TokenSpan(rules_.close), TokenSpan(rules_.bridge)}) {
        forced_.insert(forced_.end(), part.begin(), part.end());
    }
}

bool ConstrainedDecoder::follows(TokenSpan tokens) const {
    return tokens.size() <= recent_.size() && std::ranges::equal(tokens, TokenSpan(recent_).last(tokens.size()));
}

Tokens ConstrainedDecoder::banned_now() const {
    Tokens tokens;
    for (const Tokens& ban : rules_.banned) {
        if (follows(TokenSpan(ban).first(ban.size() - 1))) tokens.push_back(ban.back());
    }
    return tokens;
}

bool ConstrainedDecoder::allows(Token token) {
    if (phase_ == Phase::opening && token == rules_.opener[opened_]) return true;
    if (std::ranges::count(banned_now(), token) > 0) return false;
    return !is_constrained() || (!must_open_ && constraint_->allows(token));
}

Token ConstrainedDecoder::choose_again(engine::Sampler& sampler, std::span<const float> logits) {
    if (must_open_) return rules_.opener[opened_];
    std::vector<float> masked(logits.begin(), logits.end());
    if (is_constrained()) constraint_->mask(masked);
    for (const Token token : banned_now()) masked[token] = -INFINITY;
    if (phase_ == Phase::opening) masked[rules_.opener[opened_]] = logits[rules_.opener[opened_]];
    const auto best = static_cast<Token>(std::ranges::max_element(masked) - masked.begin());
    if (!std::isfinite(masked[best])) throw std::runtime_error("the grammar allows no token of this model here");
    const Token token = sampler.pick(masked);
    // Logit biases may have ruled out every token that the mask allows.
    return std::isfinite(masked[token]) ? token : best;
}

void ConstrainedDecoder::accept(Token token, std::string_view text) {
    recent_.push_back(token);
    forced_text_.erase(0, forced_text_.starts_with(text) && !text.empty() ? text.size() : std::string::npos);
    if ((!constraint_ && !rules_.call_constraint && rules_.budget < 0) || vocabulary_.ends_reply(token)) return;
    const bool was_forced = !forced_.empty();
    if (was_forced) forced_.pop_front();
    parser_.feed(text);
    last_bytes_ = last_bytes_.substr(last_bytes_.size() - unfinished_character(last_bytes_)).append(text);

    if (phase_ == Phase::opening && token == rules_.opener[opened_]) {
        follow_opener(token);
    } else if (phase_ == Phase::reasoning) {
        ++reasoned_;
        if (parser_.is_reasoning()) return;
        phase_ = Phase::answer;
        if (constraint_ && !was_forced) forced_.assign(rules_.bridge.begin(), rules_.bridge.end());
    } else if (!constraint_) {
        if (parser_.is_reasoning()) phase_ = Phase::reasoning;
        watch_for_call();
    } else if (!was_forced) {
        phase_ = Phase::answer;
        constraint_->accept(token);
    }
}

const std::string& ConstrainedDecoder::forced_text() {
    if (!forced_.empty()) {
        forced_text_ = vocabulary_.text(Tokens(forced_.begin(), forced_.end()));
    } else if (forced_text_.empty() && constraint_ && phase_ == Phase::answer) {
        forced_text_ = forced_by(*constraint_, rules_.letters, vocabulary_);
    }
    return forced_text_;
}

void ConstrainedDecoder::watch_for_call() {
    if (rules_.call_opener.empty() || !follows(rules_.call_opener)) return;
    constraint_ = rules_.call_constraint->clone();
    if (!constraint_->try_accept(rules_.call_opener)) constraint_.reset();
}

// An answer may share a prefix with the opener, so the constraint is advanced for as long as it accepts.
void ConstrainedDecoder::follow_opener(Token token) {
    must_open_ = must_open_ || !constraint_->allows(token);
    if (!must_open_) constraint_->accept(token);
    if (++opened_ < count(rules_.opener)) return;
    constraint_ = rules_.constraint->clone();
    must_open_ = false;
    phase_ = Phase::reasoning;
}

}  // namespace reprise::generate
