#include "prompt/openings.h"

#include <algorithm>
#include <numeric>

#include "chat/client_context.h"
#include "chat/json.h"

namespace reprise::prompt {
namespace {

constexpr std::size_t kOpeningsOfAPerson = 16;
// Shorter instructions are prefilled quickly wherever they stand.
constexpr std::size_t kLongInstructions = 4096;

bool is_not_system(const chat::Message& message) { return message.role != "system"; }

// The first message that is more than system text or context.
template <class Messages>
auto first_turn_of(Messages& messages) {
    return std::ranges::find_if(messages, [](const chat::Message& message) {
        if (message.role != "user") return is_not_system(message);
        return message.content.empty() || chat::leading_context_size(message.content) < message.content.size();
    });
}

Digest key_of_person(const chat::Conversation& conversation) {
    return digest_of({"openings", conversation.scope, conversation.client, conversation.origin.person});
}

Json roles_and_texts(const std::vector<chat::Message>& messages) {
    Json list = Json::array();
    for (const chat::Message& message : messages) list.push_back(Json::array({message.role, message.content}));
    return list;
}

std::vector<chat::Message> messages_in(const Json& list) {
    std::vector<chat::Message> messages;
    for (const Json& entry : list) messages.push_back({.role = entry.at(0), .content = entry.at(1)});
    return messages;
}

}  // namespace

std::optional<Opening> Opening::of(const chat::Conversation& conversation) {
    const std::vector<chat::Message>& messages = conversation.messages;
    const auto question = first_turn_of(messages);
    if (question == messages.end() || question->role != "user") return std::nullopt;
    Opening opening{.tools = conversation.tools,
                    .variables = conversation.variables,
                    .before = {messages.begin(), question},
                    .context = question->content.substr(0, chat::leading_context_size(question->content)),
                    .after = {question + 1, std::find_if(question + 1, messages.end(), is_not_system)}};
    const auto has_image = [](const std::string& text) { return contains(text, chat::kImageMarkStart); };
    if (has_image(opening.context) || std::ranges::any_of(opening.before, has_image, &chat::Message::content) ||
        std::ranges::any_of(opening.after, has_image, &chat::Message::content))
        return std::nullopt;
    return opening;
}

int Opening::blocks() const {
    int blocks = chat::split_context(context).blocks;
    for (const chat::Message& message : before)
        blocks += message.role == "user" ? chat::split_context(message.content).blocks : 0;
    return blocks;
}

chat::Conversation Opening::around_question_of(const chat::Conversation& conversation) const {
    chat::Message question = *first_turn_of(conversation.messages);
    question.content.replace(0, chat::leading_context_size(question.content), context);
    chat::Conversation opened{.messages = before, .tools = tools, .variables = variables};
    opened.messages.push_back(std::move(question));
    opened.messages.insert(opened.messages.end(), after.begin(), after.end());
    return opened;
}

std::size_t put_question_last(chat::Conversation& conversation) {
    std::vector<chat::Message>& messages = conversation.messages;
    const auto question = first_turn_of(messages);
    // Once there are replies, the cache can only have them in the order in which they were sent.
    if (question == messages.end() || chat::count_replies(messages) > 0) return 0;
    const auto end = std::find_if(question + 1, messages.end(), is_not_system);
    const std::size_t bytes = std::transform_reduce(question + 1, end, std::size_t{0}, std::plus{},
                                                    [](const chat::Message& it) { return it.content.size(); });
    // Without a user message before them, the instructions would join the first, whose special tokens are not escaped.
    const std::size_t context = chat::leading_context_size(question->content);
    if (bytes < kLongInstructions || context == 0) return 0;
    chat::Message asked = *question;
    asked.content.erase(0, context);
    question->content.resize(context);
    messages.insert(end, std::move(asked));
    return bytes;
}

std::string Openings::Codec::encode(const Opening& opening) {
    return to_text({{"tools", opening.tools},
                    {"variables", opening.variables},
                    {"before", roles_and_texts(opening.before)},
                    {"context", opening.context},
                    {"after", roles_and_texts(opening.after)}});
}

std::optional<Opening> Openings::Codec::decode(const std::string& encoded) {
    try {
        const Json json = parse_json(encoded);
        return Opening{.tools = json.at("tools"),
                       .variables = json.at("variables"),
                       .before = messages_in(json.at("before")),
                       .context = json.at("context"),
                       .after = messages_in(json.at("after"))};
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

std::vector<std::shared_ptr<const Opening>> Openings::known_to(const chat::Conversation& conversation) {
    std::vector<std::shared_ptr<const Opening>> known;
    const auto list = lists_.find(key_of_person(conversation));
    for (const std::string& name : split(list ? *list : "", '\n')) {
        if (auto opening = openings_.find(name)) known.push_back(std::move(opening));
    }
    return known;
}

void Openings::remember(const chat::Conversation& conversation) {
    std::optional<Opening> opening = Opening::of(conversation);
    if (!opening) return;
    const Digest person = key_of_person(conversation);
    const std::string name = short_name(digest_of({person, Codec::encode(*opening)}));
    if (!openings_.find(name)) openings_.put(name, std::move(*opening));

    const Lock lock(mutex_);
    const auto list = lists_.find(person);
    if (list && list->starts_with(name)) return;
    std::vector<std::string> others = split(list ? *list : "", '\n');
    std::erase(others, name);
    others.resize(std::min(others.size(), kOpeningsOfAPerson - 1));
    std::string names = name;
    for (const std::string& other : others) names += '\n' + other;
    lists_.put(person, std::move(names));
}

}  // namespace reprise::prompt
