// Escapes in the texts of a command line.
#include <charconv>

#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

// Takes what follows a backslash. As in llama-server, an unknown escape stays as it is.
char take_escape(std::string_view& rest) {
    constexpr std::string_view kLetters = "nrt'\"\\";
    constexpr std::string_view kMeanings = "\n\r\t'\"\\";
    if (const std::size_t found = kLetters.find(rest.front()); found != std::string_view::npos) {
        rest.remove_prefix(1);
        return kMeanings[found];
    }
    unsigned char byte = 0;
    if (rest.size() < 3 || rest.front() != 'x') return '\\';
    if (std::from_chars(rest.data() + 1, rest.data() + 3, byte, 16).ptr != rest.data() + 3) return '\\';
    rest.remove_prefix(3);
    return static_cast<char>(byte);
}

std::string unescaped(std::string_view rest) {
    std::string text;
    while (!rest.empty()) {
        const char next = take(rest, 1).front();
        text += next == '\\' && !rest.empty() ? take_escape(rest) : next;
    }
    return text;
}

}  // namespace

void settle_typed_texts(Config& config) {
    const auto read = [&](std::vector<std::string> texts) {
        if (config.typed.have_escapes) std::ranges::transform(texts, texts.begin(), unescaped);
        return texts;
    };
    config.model.stops = read(config.typed.stops);
    if (const auto breakers = config.typed.sequence_breakers) {
        config.model.sampling.emplace_back(
            [texts = read(*breakers)](engine::SamplingSettings& sampling) { sampling.dry_sequence_breakers = texts; });
    }
}

}  // namespace reprise::cli
