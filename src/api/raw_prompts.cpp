#include "api/raw_prompts.h"

#include <fmt/format.h>

#include "api/errors.h"
#include "api/images.h"
#include "api/reply_settings.h"
#include "prompt/image_tokens.h"
#include "prompt/infill.h"

namespace reprise::api {
namespace {

// Each marker in `prompt_string` stands for the next of `multimodal_data`.
cache::Prompt read_with_images(const Field& field, const Call& call, ImageReader& images) {
    prompt::RenderedPrompt rendered{.scope = call.scope, .is_cached = call.is_cached()};
    std::string_view rest = field.at("prompt_string").text();
    const auto data = field.find("multimodal_data");
    for (const Field& image : data ? data->items() : std::vector<Field>()) {
        const std::size_t marker = rest.find(kMediaMarker);
        if (marker == std::string_view::npos) image.reject(fmt::format("has no {} in the prompt", kMediaMarker));
        rendered.text.append(rest.substr(0, marker)).append(images.read_base64(image));
        rest.remove_prefix(marker + kMediaMarker.size());
    }
    rendered.text.append(rest);
    prompt::fix_image_tokens(rendered, images.images());
    return call.model.prompts().from_rendered(rendered);
}

}  // namespace

Tokens read_tokens(const Field& field, const serving::ServedModel& model, engine::Vocabulary::Specials specials) {
    const auto tokenize = [&](const Field& text) {
        model.prompts().refuse_if_huge(text.text());
        return model.vocabulary().tokenize(text.text(), specials);
    };
    if (field.json().is_string()) return tokenize(field);
    if (!field.json().is_array()) field.reject("must be a string or an array");
    if (count(field.json()) > model.context_size()) throw prompt::TooLong(count(field.json()), model.context_size());
    Tokens tokens;
    for (const Field& part : field.items()) {
        if (part.json().is_string()) {
            std::ranges::copy(tokenize(part), std::back_inserter(tokens));
        } else {
            tokens.push_back(read_token(part, model.vocabulary()));
        }
        specials.add = specials.add && tokens.empty();
    }
    return tokens;
}

std::vector<Field> read_list(const Field& field, int most) {
    const Json& json = field.json();
    if (!json.is_array() || json.empty() || std::ranges::any_of(json, &Json::is_number)) return {field};
    if (count(json) > most) field.reject(fmt::format("has more than {} items, which asks for too many replies", most));
    return field.items();
}

std::vector<cache::Prompt> read_prompts(const Call& call, int choices) {
    ImageReader images(call);
    std::vector<cache::Prompt> prompts;
    for (const Field& item : read_list(call.body.at("prompt"), kMaxReplies / choices)) {
        prompts.push_back(item.json().is_object()
                              ? read_with_images(item, call, images)
                              : call.model.prompts().from_tokens(read_tokens(item, call.model, {.add = true})));
        prompts.back().scope = call.scope;
    }
    return prompts;
}

cache::Prompt read_infill(const Call& call, int max_tokens) {
    const serving::ServedModel& model = call.model;
    if (const auto marks = model.vocabulary().infill(); std::min({marks.prefix, marks.suffix, marks.middle}) < 0)
        throw NotSupported("this model has no tokens for infill");
    const engine::Vocabulary::Specials plain{.add = false, .parse = false};
    prompt::Gap gap{.prefix = read_tokens(call.body.at("input_prefix"), model, plain),
                    .begun = model.prompts().tokenize(call.body.text_or_empty("prompt"), false),
                    .suffix = read_tokens(call.body.at("input_suffix"), model, plain)};
    if (const auto others = call.body.find("input_extra")) {
        model.prompts().refuse_if_huge(to_text(others->json()));
        for (const Field& file : others->items()) {
            const auto name = file.find("filename");
            gap.others.push_back({.name = name ? name->text() : "tmp", .text = file.at("text").text()});
        }
    }
    const int own_file = std::min(model.settings().context.batch, model.context_size());
    const int reply = std::clamp(max_tokens, 0, model.context_size());
    cache::Prompt prompt =
        model.prompts().from_tokens(prompt::infill_tokens(model.vocabulary(), gap,
                                                          {.own_file = own_file,
                                                           .others = model.context_size() - own_file - (2 * reply),
                                                           .suffix_first = model.settings().tasks.suffix_first}));
    prompt.scope = call.scope;
    return prompt;
}

}  // namespace reprise::api
