// Requests to Ollama's /api/chat and /api/generate.
#include "api/chat_fields.h"
#include "api/ollama/ollama.h"
#include "api/ollama/replies.h"
#include "api/raw_prompts.h"
#include "api/reply_settings.h"
#include "api/schema_limits.h"
#include "base/text.h"
#include "chat/schema.h"

namespace reprise::api {
namespace {

using OllamaRoute = OllamaDialect::Route;

void read_ollama_format(const Field& format, grammar::Demands& demands) {
    if (format.json().is_string() && format.text().empty()) return;
    if (format.json() != "json" && !format.json().is_object()) format.reject("must be \"json\" or a JSON schema");
    demands = {.schema = to_text(format.json() == "json" ? Json{{"type", "object"}} : limited_schema(format))};
}

// Ollama's sampling options have llama-server's names.
generate::ReplySettings read_ollama_settings(const Call& call) {
    const Json none = Json::object();
    const Field options = call.body.find("options").value_or(Field(none, "options"));
    generate::ReplySettings settings = read_reply_settings(options, call.model);
    settings.choices = 1;
    settings.is_cached = call.is_cached();
    settings.sampled_logprobs = false;
    // Zero and less leave the server's limit.
    if (const auto most = options.find("num_predict"); most && most->number() >= 1)
        settings.max_tokens = static_cast<int>(std::min<double>(most->number(), call.model.context_size()));
    if (const auto format = call.body.find("format")) read_ollama_format(*format, settings.demands);
    if (call.body.flag("logprobs", false)) {
        const auto top_n = call.body.find("top_logprobs");
        settings.logprobs = top_n ? read_top_logprobs(*top_n, settings, call.model) : 0;
    }
    return settings;
}

chat::Conversation begin_ollama_conversation(const Call& call) {
    const auto think = call.body.find("think");
    if (!think) return begin_conversation(call, Json::object());
    if (think->json().is_boolean()) return begin_conversation(call, {{"enable_thinking", think->boolean()}});
    return begin_conversation(call, effort_variables(think->text()));
}

// As in Ollama, the images come before the text.
std::string with_images(const Field& owner, const std::string& text, ImageReader& images, bool forgives) {
    PartReader read = [&](const Field& image) { return images.read_base64(image); };
    if (forgives) read = forgiving(read);
    std::string content;
    if (const auto listed = owner.find("images")) {
        for (const Field& image : listed->items()) append_part(content, read(image).value_or(""));
    }
    if (!text.empty()) append_part(content, text);
    return content;
}

chat::ToolCall read_ollama_call(const Field& call) {
    const Field function = call.at("function");
    const Json& arguments = chat::member(function.json(), "arguments");
    return {.id = call.text_or_empty("id"),
            .name = function.at("name").text(),
            .arguments = arguments.is_string() ? arguments.get<std::string>()
                                               : to_text(arguments.is_null() ? Json::object() : arguments)};
}

chat::Message read_ollama_message(const Field& field, ImageReader& images, bool forgives) {
    const std::string role = lower_case(read_role(field));
    chat::Message message{
        .role = role,
        .content = with_images(field, field.text_or_empty("content"), images, forgives || role == "tool"),
        .tool_call_id = field.text_or_empty("tool_call_id"),
        .name = field.text_or_empty("tool_name")};
    if (const auto thinking = field.find("thinking")) message.reasoning = thinking->text();
    if (const auto calls = field.find("tool_calls")) {
        for (const Field& call : calls->items()) message.tool_calls.push_back(read_ollama_call(call));
    }
    return message;
}

Exchange only_load(const Call& call, OllamaRoute route) {
    return {.replies = {nullptr, 0, std::nullopt}, .dialect = std::make_unique<OllamaDialect>(call, route)};
}

// Clients send `context` back unread. Ollama's holds the tokens of the last prompt, which cannot be rendered anew. This
// one holds the tokens of a JSON array of texts: the system's, and then the user's and the model's in turn.
std::vector<std::string> read_context(const Call& call) {
    const auto field = call.body.find("context");
    if (!field || field->json().empty()) return {""};
    Tokens tokens;
    for (const Field& token : field->items()) tokens.push_back(read_token(token, call.model.vocabulary()));
    const std::optional<Json> texts = try_parse_json(call.model.vocabulary().text(tokens));
    if (!texts || !texts->is_array() || texts->size() % 2 == 0) field->reject("is not from a reply of this model here");
    return Field(*texts, "context").texts();
}

Exchange generate_with_template(const Call& call) {
    std::vector<std::string> texts = read_context(call);
    if (const std::string system = call.body.text_or_empty("system"); !system.empty()) texts.front() = system;
    texts.push_back(call.body.text_or_empty("prompt"));
    chat::Conversation conversation = begin_ollama_conversation(call);
    if (!texts.front().empty()) conversation.messages.push_back({.role = "system", .content = texts.front()});
    for (int i = 1; i < count(texts); ++i)
        conversation.messages.push_back({.role = i % 2 == 1 ? "user" : "assistant", .content = texts[i]});
    ImageReader images(call);
    conversation.messages.back().content = with_images(call.body, texts.back(), images, false);
    conversation.images = images.images();
    auto make_context = [texts = std::move(texts), vocabulary = call.model.vocabulary()](const std::string& answer) {
        Json all = texts;
        all.push_back(answer);
        return vocabulary.tokenize(to_text(all), {.add = false, .parse = false});
    };
    auto dialect = std::make_unique<OllamaDialect>(call, OllamaRoute::generate, std::move(make_context));
    return {.replies = call.model.chat(std::move(conversation), read_ollama_settings(call), call.caller()),
            .dialect = std::move(dialect)};
}

Exchange generate_without_template(const Call& call, const std::string& suffix) {
    if (const auto images = call.body.find("images"); images && !images->json().empty())
        images->reject("cannot go together with 'raw' or 'suffix'");
    const generate::ReplySettings settings = read_ollama_settings(call);
    const Json gap = {{"input_prefix", call.body.text_or_empty("prompt")}, {"input_suffix", suffix}};
    auto dialect = std::make_unique<OllamaDialect>(call, OllamaRoute::generate);
    const std::vector<cache::Prompt> prompts =
        suffix.empty() ? read_prompts(call, 1) : std::vector{read_infill(call.with_body(gap), settings.max_tokens)};
    return {.replies = call.model.complete(prompts, settings, call.caller()), .dialect = std::move(dialect)};
}

}  // namespace

bool asks_ollama_to_unload(const Field& body) {
    const Json& time = chat::member(body.json(), "keep_alive");
    const bool is_zero = time == 0 || time == "0" || time == "0s" || time == "0m";
    return is_zero && body.text_or_empty("prompt").empty() && chat::member(body.json(), "messages").empty();
}

Exchange ollama_chat(const Call& call) {
    const auto messages = call.body.find("messages");
    if (!messages || messages->items().empty()) return only_load(call, OllamaRoute::chat);
    chat::Conversation conversation = begin_ollama_conversation(call);
    ImageReader images(call);
    for (int index = 0; const Field& message : messages->items()) {
        const bool forgives = index + 1 < count(messages->json()) || ends_with_result(conversation);
        conversation.messages.emplace_back(read_ollama_message(message, images, forgives)).source = index++;
    }
    conversation.images = images.images();
    ToolList tools;
    if (const auto listed = call.body.find("tools")) {
        for (const Field& tool : listed->items()) tools.add_from(tool.at("function"), "parameters");
    }
    conversation.tools = tools.text();
    auto dialect = std::make_unique<OllamaDialect>(call, OllamaRoute::chat);
    return {.replies = call.model.chat(std::move(conversation), read_ollama_settings(call), call.caller()),
            .dialect = std::move(dialect)};
}

Exchange ollama_generate(const Call& call) {
    const Field& body = call.body;
    if (!body.text_or_empty("template").empty())
        body.at("template").reject("is not supported; send the whole prompt with 'raw'");
    const std::string suffix = body.text_or_empty("suffix");
    if (body.text_or_empty("prompt").empty() && suffix.empty() && chat::member(body.json(), "images").empty())
        return only_load(call, OllamaRoute::generate);
    return body.flag("raw", false) || !suffix.empty() ? generate_without_template(call, suffix)
                                                      : generate_with_template(call);
}

}  // namespace reprise::api
