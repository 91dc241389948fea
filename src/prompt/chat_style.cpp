#include "prompt/chat_style.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>

#include "base/errors.h"
#include "base/text.h"
#include "chat/harmony_header.h"

namespace reprise::prompt {
namespace {

constexpr const char* kTemplateKey = "tokenizer.chat_template";
constexpr const char* kToolTemplateKey = "tokenizer.chat_template.tool_use";

// Added tokens that the template never uses are ordinary words, and are not escaped.
chat::SpecialTokenEscaper make_escaper(const engine::Vocabulary& vocabulary, const chat::Template& chat_template,
                                       const chat::ReplyFormat& format) {
    const std::string reasoning = format.reasoning_markup();
    const std::string markup = chat_template.source() + reasoning + format.call_markup();
    std::vector<std::string> in_messages;
    std::vector<std::string> in_replies;
    for (Token token = 0; token < vocabulary.size(); ++token) {
        if (!vocabulary.is_marker(token)) continue;
        const std::string piece = vocabulary.piece(token);
        const bool is_control = vocabulary.is_control(token);
        if (is_control || contains(markup, piece)) in_messages.push_back(piece);
        if (is_control && (format.harmony || !contains(reasoning, piece))) in_replies.push_back(piece);
    }
    // The template refuses a reply that quotes this marker, also where it is no control token.
    if (format.harmony) in_replies.emplace_back(chat::kHarmonyChannel);
    return {Markers(std::move(in_messages)), Markers(std::move(in_replies))};
}

std::string read_template(const std::filesystem::path& path) {
    std::string source = read_text_file(path);
    if (source.empty()) throw InvalidInput("the file is missing or empty");
    return source;
}

std::string plain_source(const ChatSettings& settings, const engine::Model& model) {
    if (settings.template_text) return *settings.template_text;
    if (!settings.template_file.empty()) return read_template(settings.template_file);
    const std::string source = model.metadata(kTemplateKey).value_or("");
    return source.empty() ? model.metadata(kToolTemplateKey).value_or("") : source;
}

std::string blame(const ChatSettings& settings, const engine::Model& model, std::string_view complaint) {
    if (settings.template_text) return fmt::format("--chat-template: {}", complaint);
    if (!settings.template_file.empty())
        return fmt::format("--chat-template-file {}: {}", settings.template_file.string(), complaint);
    return fmt::format("{}: {}; give another with --chat-template-file", model.settings().path.string(), complaint);
}

}  // namespace

ChatStyle::ChatStyle(chat::TemplateSettings settings, const engine::Vocabulary& vocabulary)
    : chat_template(std::move(settings)),
      format(chat::ReplyFormat::of(chat_template)),
      reasoning_markup(vocabulary.tokenize(format.reasoning_markup(), {})),
      all_markup(vocabulary.tokenize(format.reasoning_markup() + format.call_markup(), {})),
      escaper(make_escaper(vocabulary, chat_template, format)),
      compiler(vocabulary, format) {}

ChatStyles::ChatStyles(const ChatSettings& settings, const engine::Model& model) {
    const engine::Vocabulary vocabulary = model.vocabulary();
    const auto load = [&](std::string source) {
        return std::make_unique<const ChatStyle>(chat::TemplateSettings{.source = std::move(source),
                                                                        .start_text = vocabulary.start_text(),
                                                                        .end_text = vocabulary.end_text(),
                                                                        .tokenizer_adds_start = vocabulary.adds_start(),
                                                                        .variables = settings.template_variables},
                                                 vocabulary);
    };
    try {
        plain_ = load(plain_source(settings, model));
    } catch (const InvalidInput& error) {
        throw InvalidInput(blame(settings, model, error.what()));
    }
    // A template from the command line takes the place of both.
    if (settings.template_text || !settings.template_file.empty()) return;
    const std::string source = model.metadata(kToolTemplateKey).value_or("");
    if (source.empty() || source == plain_->chat_template.source()) return;
    try {
        with_tools_ = load(source);
    } catch (const InvalidInput& error) {
        spdlog::warn("the model's {} is ignored: {}", kToolTemplateKey, error.what());
    }
}

Seams ChatStyles::seams() const {
    Seams seams{.between_messages = plain_->chat_template.seams_between_messages(),
                .before_tool_result = with_tools().chat_template.seam_before_tool_result()};
    if (with_tools_)
        std::ranges::copy(with_tools_->chat_template.seams_between_messages(),
                          std::back_inserter(seams.between_messages));
    return seams;
}

}  // namespace reprise::prompt
