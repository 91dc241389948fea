#include "chat/special_token_escaper.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/json.h"

namespace reprise::chat {
namespace {

constexpr std::size_t kWedgeSize = 12;

// The wedge goes between a word and punctuation, where a tokenizer would split anyway, or else after one character.
std::size_t wedge_place(std::string_view marker) {
    std::size_t place = marker.size() - 1;
    while (place > 0 && !is_letter_or_digit(marker[place - 1])) --place;
    while (place == 0 || unfinished_character(marker.substr(0, place)) > 0) {
        if (++place == marker.size()) break;
    }
    return place;
}

}  // namespace

SpecialTokenEscaper::SpecialTokenEscaper(Markers in_messages, Markers in_replies)
    : in_messages_(std::move(in_messages)), in_replies_(std::move(in_replies)), wedge_(random_word(kWedgeSize)) {}

bool SpecialTokenEscaper::protect_text(std::string& text, const Markers& markers) const {
    std::vector<std::size_t> places;
    for (std::size_t at = markers.find(text); at < text.size(); at = markers.find(text, at + 1)) {
        const std::string_view rest = std::string_view(text).substr(at);
        places.push_back(at + wedge_place(rest.substr(0, markers.size_at(rest))));
    }
    if (places.empty()) return false;
    std::ranges::sort(places);
    const std::string plain = std::exchange(text, {});
    std::size_t copied = 0;
    for (const std::size_t place : places) {
        text.append(plain, copied, place - copied).append(wedge_);
        copied = place;
    }
    text.append(plain, copied);
    return true;
}

// JSON can hide a marker behind escapes, which a template undoes.
void SpecialTokenEscaper::protect_json(std::string& text, const Markers& markers) const {
    std::optional<Json> json = contains(text, "\\") ? try_parse_json(text) : std::nullopt;
    bool found = false;
    for (std::vector<Json*> open(json ? 1 : 0, json ? &*json : nullptr); !open.empty();) {
        Json& value = *open.back();
        open.pop_back();
        if (value.is_string()) found = protect_text(value.get_ref<std::string&>(), markers) || found;
        if (!value.is_structured()) continue;
        for (Json& item : value) open.push_back(&item);
    }
    // Keys were left out above.
    if (std::string plain = json ? to_text(*json) : ""; protect_text(plain, markers) || found) text = plain;
    protect_text(text, markers);
}

void SpecialTokenEscaper::protect(Conversation& conversation) const {
    std::vector<Message>& messages = conversation.messages;
    const auto end = messages.end() - (conversation.continues_reply() ? 1 : 0);
    const auto first = std::find_if(messages.begin(), end, [](const Message& it) { return it.role != "system"; });
    for (auto message = first; message != end; ++message) {
        protect_text(message->content, message->role == "assistant" ? in_replies_ : in_messages_);
        if (message->reasoning) protect_text(*message->reasoning, in_replies_);
        for (std::string* text : {&message->role, &message->name, &message->tool_call_id})
            protect_text(*text, in_messages_);
        for (ToolCall& call : message->tool_calls) {
            for (std::string* text : {&call.id, &call.name}) protect_text(*text, in_messages_);
            protect_json(call.arguments, in_messages_);
        }
    }
    protect_json(conversation.tools, in_messages_);
}

std::vector<std::size_t> SpecialTokenEscaper::lift(std::string& rendered) const {
    std::vector<std::size_t> places;
    std::string plain;
    std::string_view rest = rendered;
    for (std::size_t found = 0; (found = rest.find(wedge_)) != std::string_view::npos; take(rest, wedge_.size())) {
        plain += take(rest, found);
        places.push_back(plain.size());
    }
    if (!places.empty()) rendered = std::move(plain.append(rest));
    return places;
}

}  // namespace reprise::chat
