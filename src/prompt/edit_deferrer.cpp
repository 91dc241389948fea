#include "prompt/edit_deferrer.h"

#include <algorithm>
#include <ranges>

#include "chat/client_context.h"

namespace reprise::prompt {
namespace {

// An edit that costs fewer tokens is not deferred.
constexpr int kLeastSaving = 256;
constexpr std::size_t kBytesOfBases = std::size_t{128} << 20U;
// The older ones serve a request that takes back the last turn, or changes its last message.
constexpr std::size_t kBasesOfAConversation = 3;
// Each is rendered and tokenized before the request can begin.
constexpr std::size_t kOpeningsTried = 2;
// A prompt that is longer than its client has counted must leave this part of the context free.
constexpr int kPartForReply = 4;
// An image's pixels are kept for as long as a prompt that shows it.
constexpr std::size_t kBytesOfTile = std::size_t{2} << 20U;
constexpr std::size_t kBytesOfToken = 4;

std::string first_question(const chat::Conversation& conversation) {
    std::string question;
    for (const chat::Message& message : conversation.messages) {
        if (message.role == "user") question = chat::split_context(message.content).words;
        if (!question.empty()) break;
    }
    return question;
}

// Puts the note after the `cached` messages, and as late as it can be. Newer instructions must follow it, or it could
// revoke them. So must a last question, since a model answers what it reads last.
void add_note(chat::Conversation& conversation, const std::string& note, std::size_t cached) {
    if (note.empty()) return;
    std::vector<chat::Message>& messages = conversation.messages;
    const auto is_turn = [](const chat::Message& message) { return message.role != "system"; };
    const auto must_follow = [&](const chat::Message& message) {
        if (message.role != "user") return !is_turn(message);
        return &message == &*std::ranges::find_if(messages.rbegin(), messages.rend(), is_turn) ||
               chat::split_context(message.content).blocks > 0;
    };
    // Before the first turn, it would join the opening system text.
    const auto first_turn = std::ranges::find_if(messages, is_turn);
    const auto earliest =
        std::max(messages.begin() + static_cast<std::ptrdiff_t>(cached), std::min(first_turn + 1, messages.end()));
    messages.insert(std::find_if(earliest, messages.end(), must_follow), {.role = "system", .content = note});
}

// Whether the template has written something else before the first question, such as its own date.
bool has_other_head(const std::string& was, const Turn& turn) {
    constexpr std::size_t kProbeBytes = 32;
    const std::string& now = turn.rendered.text;
    const std::string_view shared(now.begin(), std::ranges::mismatch(was, now).in2);
    return !contains(shared, first_question(turn.conversation).substr(0, kProbeBytes));
}

// An opening that fits a request, with the edits that the request makes to it.
struct FittingOpening {
    chat::Conversation opened;
    chat::Edits edits;
};

std::vector<FittingOpening> closest_openings(const std::vector<Opening>& openings, const chat::Conversation& request) {
    std::vector<FittingOpening> fitting;
    for (const Opening& opening : openings) {
        chat::Conversation opened = opening.around_question_of(request);
        std::optional<chat::Edits> edits = chat::find_edits(opened, request);
        if (edits && !edits->deferral.edits.empty()) fitting.push_back({std::move(opened), std::move(*edits)});
    }
    std::ranges::stable_sort(fitting, {}, [](const FittingOpening& it) { return it.edits.note.size(); });
    fitting.resize(std::min(fitting.size(), kOpeningsTried));
    return fitting;
}

std::optional<DeferredPrompt> quickest(std::vector<DeferredPrompt> candidates, const Turn& turn,
                                       const EditDeferrer::LookUp& look_up) {
    if (candidates.empty()) return std::nullopt;
    std::vector<Path> paths = {turn.prompt.path()};
    for (const DeferredPrompt& candidate : candidates) paths.push_back(candidate.prompt.path());
    const std::vector<int> resumed = look_up(paths);
    const auto cost = [&](std::size_t index) { return count(paths[index].tokens) - resumed[index]; };
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        candidates[i].deferral.saved = cost(0) - cost(i + 1);
        // The credit is for text that the exact prompt has to prefill anyway.
        if (cost(0) < candidates[i].credit) candidates[i].credit = 0;
    }
    const auto worth = [](const DeferredPrompt& it) { return it.deferral.saved + it.credit; };
    // The earlier candidates have fewer edits, so a later one has to be clearly quicker.
    DeferredPrompt* best = nullptr;
    for (DeferredPrompt& candidate : candidates) {
        if (worth(candidate) >= (best != nullptr ? worth(*best) : 0) + kLeastSaving) best = &candidate;
    }
    if (best == nullptr) return std::nullopt;
    best->deferral.saved = std::max(0, best->deferral.saved);
    return std::move(*best);
}

}  // namespace

Digest key_of_conversation(const chat::Conversation& conversation) {
    const chat::Origin& origin = conversation.origin;
    return digest_of({conversation.scope, conversation.client, origin.person, origin.thread, conversation.session,
                      first_question(conversation)});
}

EditDeferrer::EditDeferrer(ChatPrompts& chat, const ChatPrompts::Parts& parts, ValueStore* values)
    : chat_(chat), parts_(parts), conversations_(kBytesOfBases), openings_(values) {}

// The base's prompt takes the place of the messages that it stands for. Since this joins text, it also keeps what the
// template would now leave out.
std::optional<DeferredPrompt> EditDeferrer::go_on_from(const Base& base, const chat::Edits& edits,
                                                       const Turn& turn) const {
    const DeferredPrompt* pending = base.deferred && !*base.deferred->is_replaced ? &*base.deferred : nullptr;
    const RenderedPrompt& cached = pending != nullptr ? pending->rendered : base.exact;
    const std::string& used = cached.text;
    const auto rewritten = used.end() - std::ranges::mismatch(used, turn.rendered.text).in1;
    if (rewritten < kLeastSaving) return std::nullopt;

    if (edits.deferral.edits.empty() && has_other_head(base.exact.text, turn)) return std::nullopt;

    Recalled noted = turn.recalled;
    add_note(noted.conversation, edits.note, edits.covered);
    const RenderedPrompt exact = edits.note.empty() ? turn.rendered : chat_.rendered(noted, false);
    const std::optional<std::size_t> seam = chat_.end_of_message(std::move(noted), edits.covered - 1, exact.text);
    if (!seam) return std::nullopt;
    const std::string_view rest = std::string_view(exact.text).substr(*seam);
    const std::string_view ending = std::string_view(base.exact.text).substr(base.seam);
    const std::string_view replaced(std::ranges::mismatch(ending, rest).in1, ending.end());
    if (!used.ends_with(replaced)) return std::nullopt;

    DeferredPrompt candidate{.rendered = cached, .deferral = edits.deferral};
    candidate.rendered.replace_end(used.size() - replaced.size(), exact, *seam + ending.size() - replaced.size());
    chat::Deferral& deferral = candidate.deferral;
    if (pending != nullptr) {
        deferral.edits.insert(pending->deferral.edits);
        deferral.withdraws_tools = deferral.withdraws_tools || pending->deferral.withdraws_tools;
    }
    if (deferral.edits.empty()) deferral.edits.insert(chat::Edit::reasoning);
    return tokenized(std::move(candidate), turn);
}

// Recall then finds the replies of a conversation that had this opening before a restart.
std::optional<DeferredPrompt> EditDeferrer::open_with(chat::Conversation opened, const chat::Edits& edits,
                                                      const Turn& turn) {
    chat::Conversation shown = turn.conversation;
    const auto history = shown.messages.begin() + static_cast<std::ptrdiff_t>(edits.covered);
    const std::size_t opening = opened.messages.size();
    opened.messages.insert(opened.messages.end(), history, shown.messages.end());
    shown.messages = std::move(opened.messages);
    shown.tools = std::move(opened.tools);
    DeferredPrompt candidate{.deferral = edits.deferral, .opened = shown};

    Recalled recalled = chat_.recall(std::move(shown));
    candidate.credit = static_cast<int>(put_question_last(recalled.conversation) / kBytesOfToken);
    if (candidate.credit > 0) candidate.deferral.edits.insert(chat::Edit::order);
    if (candidate.deferral.edits.empty()) return std::nullopt;
    // Of a question without context before it, nothing is cached.
    const chat::Message& last = recalled.conversation.messages.back();
    const bool ends_in_question = last.role == "user" && chat::leading_context_size(last.content) == 0;
    add_note(recalled.conversation, edits.note,
             ends_in_question ? std::min(opening, recalled.conversation.messages.size() - 1) : opening);
    candidate.rendered = chat_.rendered(std::move(recalled), false);
    return tokenized(std::move(candidate), turn);
}

EditDeferrer::Candidates EditDeferrer::from_openings(const Turn& turn) {
    const chat::Conversation& request = turn.conversation;
    const std::optional<Opening> own = Opening::of(request);
    if (!own || !request.may_share_opening || request.has_kept_tools) return {};
    std::vector<Opening> whole;
    std::vector<Opening> only_tools;  // A sub-agent often has its parent's tools but for a few, and a text of its own.
    for (const auto& known : openings_.known_to(request)) {
        if (known->tools.empty() != request.tools.empty()) continue;
        // One block more may be a file that the user has attached to that conversation.
        if (known->blocks() <= own->blocks()) whole.push_back(*known);
        if (std::ranges::count(only_tools, known->tools, &Opening::tools) == 0)
            only_tools.emplace_back(*own).tools = known->tools;
    }
    const chat::Conversation as_sent = own->around_question_of(request);
    std::vector<FittingOpening> fitting = {{as_sent, {.covered = as_sent.messages.size()}}};
    for (const std::vector<Opening>* openings : {&whole, &only_tools})
        std::ranges::move(closest_openings(*openings, request), std::back_inserter(fitting));

    Candidates candidates;
    for (auto& [opened, edits] : fitting) {
        if (auto candidate = open_with(std::move(opened), edits, turn)) candidates.push_back(std::move(*candidate));
    }
    return candidates;
}

// Nothing if the context has no room for it.
std::optional<DeferredPrompt> EditDeferrer::tokenized(DeferredPrompt candidate, const Turn& turn) const {
    try {
        candidate.prompt = parts_.maker.from_rendered(candidate.rendered);
    } catch (const TooLong&) {
        return std::nullopt;
    }
    const int context = parts_.maker.context_size();
    const int most = std::max(context - (context / kPartForReply), count(turn.prompt.tokens) + kLeastSaving);
    if (count(candidate.prompt.tokens) > most) return std::nullopt;
    return candidate;
}

EditDeferrer::Candidates EditDeferrer::candidates_for(const Turn& turn) {
    const auto bases = conversations_.find(key_of_conversation(turn.conversation));
    for (const auto& base : bases ? *bases : Bases()) {
        if (&parts_.styles.of(base->conversation) != &parts_.styles.of(turn.conversation)) continue;
        const auto edits = chat::find_edits(base->conversation, turn.recalled.conversation);
        if (!edits) continue;
        Candidates candidates;
        if (auto candidate = go_on_from(*base, *edits, turn)) candidates.push_back(std::move(*candidate));
        return candidates;
    }
    return from_openings(turn);
}

std::optional<DeferredPrompt> EditDeferrer::choose(const Turn& turn, const LookUp& look_up) {
    if (!turn.conversation.may_defer) return std::nullopt;
    try {
        return quickest(candidates_for(turn), turn, look_up);
    } catch (const InvalidInput&) {
        return std::nullopt;  // The template takes the messages only as they were sent.
    }
}

void EditDeferrer::remember(const Turn& turn, std::optional<DeferredPrompt> used) {
    const chat::Conversation& request = turn.conversation;
    if (!request.may_defer) return;
    if (request.may_share_opening && (!used || used->opened)) openings_.remember(used ? *used->opened : request);
    std::optional<std::size_t> seam;
    try {
        seam = chat_.end_of_message(turn.recalled, request.messages.size() - 1, turn.rendered.text);
    } catch (const InvalidInput&) {
        return;
    }
    if (!seam) return;

    const Digest key = key_of_conversation(request);
    if (used) {
        used->opened.reset();
        used->prompt = {};
    }
    Bases bases = {
        std::make_shared<const Base>(Base{turn.recalled.conversation, turn.rendered, *seam, std::move(used)})};
    if (const auto earlier = conversations_.find(key))
        std::ranges::copy(*earlier | std::views::take(kBasesOfAConversation - 1), std::back_inserter(bases));
    // Each text of a base is there twice: as messages or fixed tokens, and as a prompt.
    std::size_t bytes = turn.rendered.tiles.size() * kBytesOfTile;
    for (const auto& base : bases)
        bytes += 2 * (base->exact.text.size() + (base->deferred ? base->deferred->rendered.text.size() : 0));
    conversations_.put(key, std::make_shared<const Bases>(std::move(bases)), bytes);
}

}  // namespace reprise::prompt
