#include "explain/profile.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "chat/client_context.h"
#include "chat/compaction.h"
#include "chat/json.h"
#include "chat/recall.h"

namespace reprise::explain {
namespace {

constexpr std::size_t kReasoningBytes = 24;
constexpr std::size_t kWordsInPhrase = 5;
constexpr std::size_t kSampleSize = 64;
constexpr std::size_t kShortSystem = 128;
constexpr std::size_t kQuestionBytes = 64;

Hash hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

// A MinHash sample: texts that share phrases also share their lowest hashes, wherever they differ.
std::vector<Hash> sample_phrases(std::string_view text) {
    std::vector<std::size_t> starts = {0};
    for (std::size_t at = 1; at < text.size(); ++at) {
        // Some scripts have no blanks. There a character of three bytes or more counts as a word.
        if (is_blank(text[at - 1]) || static_cast<unsigned char>(text[at]) >= 0xE0) starts.push_back(at);
    }
    std::vector<Hash> hashes;
    for (std::size_t word = 0; word + kWordsInPhrase < starts.size(); ++word)
        hashes.push_back(hash_of(text.substr(starts[word], starts[word + kWordsInPhrase] - starts[word])));
    std::ranges::sort(hashes);
    const auto distinct = static_cast<std::size_t>(std::ranges::unique(hashes).begin() - hashes.begin());
    hashes.resize(std::min(distinct, kSampleSize));
    hashes.shrink_to_fit();
    return hashes;
}

}  // namespace

Gist Gist::of(const chat::Message& message) {
    const std::string_view reasoning = message.reasoning ? trim(*message.reasoning) : "";
    Gist gist{.hash = hash_of(chat::gist_of(message)),
              .role = message.role,
              .reasoning = std::string(reasoning.substr(0, kReasoningBytes)),
              .bytes = message.content.size(),
              .source = message.source};
    if (message.role == "user") {
        const chat::UserText text = chat::split_context(message.content);
        if (text.blocks == 0 || !text.words.empty()) gist.turn = hash_of(text.words);
    } else if (message.role != "system") {
        gist.turn = gist.hash;
    }
    return gist;
}

std::vector<Hash> tasks_in(const chat::Message& reply) {
    std::vector<Hash> tasks;
    for (const chat::ToolCall& call : reply.tool_calls) {
        for (const Json& value : try_parse_json(call.arguments).value_or(Json())) {
            if (value.is_string()) tasks.push_back(hash_of(trim(value.get_ref<const std::string&>())));
        }
    }
    return tasks;
}

Profile Profile::of(const chat::Conversation& conversation) {
    Profile profile{.tools = hash_of(conversation.tools),
                    .tool_set = hash_of(chat::gist_of_tools(conversation.tools)),
                    .has_tools = !conversation.tools.empty(),
                    .variables = hash_of(conversation.variables),
                    .author = hash_of(conversation.client + conversation.session),
                    .origin = conversation.origin,
                    .asks_for_summary = chat::asks_for_summary(conversation)};
    std::ranges::transform(conversation.messages, std::back_inserter(profile.messages), Gist::of);
    std::string instructions;
    for (const chat::Message& message : conversation.messages) {
        if (message.role != "system" && message.role != "developer") break;
        instructions += message.content + '\n';
        ++profile.system;
    }
    profile.system_words = sample_phrases(instructions);
    if (instructions.size() <= kShortSystem) profile.short_system = instructions;
    if (const int first = profile.first_turn(); first < count(profile.messages))
        profile.question = chat::split_context(conversation.messages[first].content).words.substr(0, kQuestionBytes);
    return profile;
}

bool Profile::has_replies() const { return std::ranges::count(messages, "assistant", &Gist::role) > 0; }

int Profile::first_turn() const {
    return static_cast<int>(std::ranges::find_if(messages, [](const Gist& it) { return it.turn != 0; }) -
                            messages.begin());
}

bool Profile::resembles(const Profile& other) const {
    if (system == 0 || other.system == 0) return system == other.system;
    if (const std::string &mine = short_system, &theirs = other.short_system; !mine.empty() && !theirs.empty()) {
        const auto start = std::ranges::mismatch(mine, theirs).in1 - mine.begin();
        const auto end = static_cast<std::ptrdiff_t>(common_suffix(mine, theirs));
        if (3 * (start + end) >= 2 * std::max(std::ssize(mine), std::ssize(theirs))) return true;
    }
    std::vector<Hash> common;
    std::ranges::set_intersection(system_words, other.system_words, std::back_inserter(common));
    return 3 * common.size() > std::max(system_words.size(), other.system_words.size());
}

}  // namespace reprise::explain
