#include "speculation/copying/copier.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "base/text.h"
#include "chat/json.h"
#include "speculation/copying/library.h"

namespace reprise::speculation {
namespace {

// Splits text much as GPT-2 does, and numbers the pieces as it meets them.
class Copying : public ::testing::Test {
protected:
    Tokens tokens_of(std::string_view text) {
        static const std::regex kPiece(R"( ?\w+| ?[^\s\w]+|\s+(?!\S)|\s+)");
        Tokens tokens;
        for (std::cregex_iterator it(text.data(), text.data() + text.size(), kPiece), end; it != end; ++it) {
            const auto known = std::ranges::find(pieces_, it->str());
            tokens.push_back(static_cast<Token>(known - pieces_.begin()));
            if (known == pieces_.end()) pieces_.push_back(it->str());
        }
        return tokens;
    }

    std::string text_of(TokenSpan tokens) const {
        std::string text;
        for (const Token token : tokens) text += pieces_.at(token);
        return text;
    }

    std::string guess(const cache::Prompt& prompt, int size, std::string_view forced = "") {
        return text_of(
            Copier(speller_, library_.add(prompt), prompt.tokens, {}).guess(prompt.tokens, size, forced).tokens);
    }

    // Returns the tokens of `rest` that were not drafted, after a prompt and the start of its reply.
    std::string missed(const std::string& shown, const std::string& start, const std::string& rest) {
        cache::Prompt text{.tokens = tokens_of(shown + "\n<reply>\n"), .is_cached = false};
        Copier copier(speller_, library_.add(text), text.tokens, {});
        const Tokens reply = tokens_of(start + rest);
        std::string misses;
        std::size_t written = 0;
        // The last token may be only the start of the source's.
        for (TokenSpan left = reply; count(left) > 1;) {
            const Tokens draft = copier.guess(text.tokens, 20).tokens;
            const int right = common_prefix(draft, left);
            const TokenSpan step = left.first(std::min(right + 1, count(left)));
            written += text_of(step).size();
            const bool is_miss = (draft.empty() || right < count(draft)) && count(step) < count(left);
            if (is_miss && written > start.size()) misses += to_text(text_of(step.last(1)));
            text.tokens.insert(text.tokens.end(), step.begin(), step.end());
            left = left.subspan(step.size());
        }
        return misses;
    }

    std::vector<std::string> pieces_;
    Speller speller_{.piece = [this](Token token) { return pieces_.at(token); },
                     .tokenize = [this](std::string_view text) { return tokens_of(text); }};
    Library library_{speller_, nullptr, 60'000};
};

using Lines = std::vector<std::string>;

Lines random_file(unsigned seed) {
    static const Lines kEnds = {";", " {", " = \"text\";", "(a, b);", " // 12: note", " + 1,"};
    std::mt19937 random(seed);
    Lines lines;
    for (int i = 0; i < 40; ++i) {
        const std::string indent =
            seed % 2 == 0 ? std::string(4 * (random() % 3), ' ') : std::string(random() % 3, '\t');
        const bool is_blank = i > 13 && random() % 6 == 0 && !lines.back().empty();
        lines.push_back(is_blank ? "" : fmt::format("{}name_{}{}", indent, random(), kEnds[random() % kEnds.size()]));
    }
    return lines;
}

// The pattern takes the line's number and text.
std::string spelled(const Lines& lines, int from, int to, const std::string& pattern, bool is_json) {
    std::string text;
    for (int i = from; i < to; ++i) text += fmt::format(fmt::runtime(pattern), i + 1, lines[i]) + "\n";
    const std::string quoted = to_text(text);
    return is_json ? quoted.substr(1, quoted.size() - 2) : text;
}

TEST_F(Copying, AFileIsDraftedInAnyFormFromAnyOther) {
    for (unsigned seed = 0; seed < 4; ++seed) {
        const Lines file = random_file(seed);
        for (const char* shown : {"{1}", "{0:6}\t{1}", "{0}\xE2\x86\x92{1}", "{0}: {1}", "{0:05}| {1}"}) {
            for (const char* written : {"{1}", " {1}", "-{1}", "+{1}"}) {
                for (const unsigned escapes : {0U, 1U, 2U, 3U}) {
                    const bool reads_json = (escapes & 1U) != 0;
                    const bool writes_json = (escapes & 2U) != 0;
                    EXPECT_EQ(
                        missed(spelled(file, 0, 40, shown, reads_json), spelled(file, 10, 13, written, writes_json),
                               spelled(file, 13, 30, written, writes_json)),
                        "")
                        << seed << " '" << shown << "' as '" << written << "', escapes " << escapes;
                }
            }
        }
    }
}

TEST_F(Copying, ItRejoinsItsSourceAfterAChange) {
    const std::string other = "total = 0;\ncount = limit;\n";
    const std::string start = "int sum(int first, int second) {\n    return ";
    EXPECT_EQ(missed(start + "first + x;\n}\n" + other + "y + z;\n", start, "second + x;\n}\n" + other),
              R"(" second"" +")");
}

TEST_F(Copying, ItStaysWithItsSourceInRepetitiveText) {
    std::string file;
    for (int line = 0; line < 200; ++line)
        file += fmt::format("expect(the_same_long_words_again_and_again, v{});\n", line);
    const std::size_t second_line = file.find("v1)");
    EXPECT_EQ(missed(file, "\n" + file.substr(0, second_line + 2), file.substr(second_line + 2)), "");
}

TEST_F(Copying, ALoopGoesOn) {
    EXPECT_EQ(guess({.tokens = tokens_of("go on and on and on")}, 5), " and on and on and");
}

TEST_F(Copying, ForcedTextComesFirstAndACopyMayGoOnFromIt) {
    const cache::Prompt prompt{.tokens = tokens_of("the quick brown fox jumps. the quick")};
    EXPECT_EQ(guess(prompt, 3, " red hen"), " red hen");
    EXPECT_EQ(guess(prompt, 3, " br"), " brown fox jumps");
}

TEST_F(Copying, OnlyCachedTextOfTheSameScopeIsCopied) {
    const Tokens start = tokens_of("Well, the password is");
    library_.add({.tokens = tokens_of("Note that the password is plum now."), .scope = "a"});
    library_.add({.tokens = tokens_of("Note that the password is pear now."), .scope = "b", .is_cached = false});
    EXPECT_EQ(guess({.tokens = start, .scope = "a"}, 2), " plum now");
    EXPECT_EQ(guess({.tokens = start, .scope = "a", .is_cached = false}, 2), "");
    EXPECT_EQ(guess({.tokens = start, .scope = "b"}, 2), "");
    library_.forget("a");
    EXPECT_EQ(guess({.tokens = start, .scope = "a"}, 2), "");
}

TEST_F(Copying, TheLibraryKeepsToItsBudgetAndStoresAConversationOnce) {
    cache::Prompt talk{.scope = "a"};
    std::shared_ptr<const Corpus> corpus;
    for (int turn = 0; turn < 3; ++turn) {
        for (int word = 0; word < 192; ++word) talk.tokens.push_back(tokens_of(fmt::format(" {}", word % 10)).front());
        corpus = library_.add(talk);
    }
    EXPECT_LT(count(corpus->tokens()), count(talk.tokens) + 40);
    for (const char* scope : {"b", "c", "d", "e", "f", "g"}) library_.add({.tokens = talk.tokens, .scope = scope});
    EXPECT_EQ(corpus.use_count(), 1);
}

TEST_F(Copying, AnyBytesGiveDraftsOfKnownTokens) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    Lines parts = {"\\", "\\n", "\n", "\"", "\": \"", " ",        "\t",   "-",
                   "+",  "12",  ":",  "|",  "ab",     "\xE2\x86", "\x92", "\r"};
    parts.insert(parts.end(), {std::string(2500, '\\'), std::string(2500, ' ')});
    for (const std::string& part : parts) pieces_.push_back(part);
    int drafted = 0;
    speller_.tokenize = [](std::string_view text) { return Tokens(text.size() % 7, 0); };
    for (int round = 0; round < 30; ++round) {
        cache::Prompt text{.is_cached = false};
        const auto add = [&] {
            text.tokens.push_back(random() % 50 == 0 ? -1 : static_cast<Token>(random() % parts.size()));
        };
        for (int i = 0; i < round * 10; ++i) add();
        Copier copier(speller_, library_.add(text), text.tokens, text.tokens);
        for (int step = 0; step < 100; ++step) {
            text.tokens.push_back(static_cast<Token>(random() % parts.size()));
            const Guess guessed = copier.guess(text.tokens, step % 9);
            ASSERT_LE(count(guessed.tokens), step % 9);
            ASSERT_EQ(guessed.tokens.size(), guessed.grades.size());
            for (const Token token : guessed.tokens) ASSERT_TRUE(token >= 0 && token < count(pieces_));
            drafted += count(guessed.tokens);
        }
    }
    EXPECT_GT(drafted, 100);
}

}  // namespace
}  // namespace reprise::speculation
