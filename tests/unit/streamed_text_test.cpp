#include <gtest/gtest.h>

#include "chat/reply_parser.h"
#include "models/stop_filter.h"

namespace reprise {
namespace {

struct Case {
    std::string_view template_source;
    std::string_view prompt;
    std::string_view reply;
    std::string_view reasoning;
    std::string_view content;
};

TEST(ReplyParser, GivesTheSameForEveryPieceSize) {
    const std::vector<Case> cases = {
        {"</think>", "assistant\n<think>\n", "Hm < 3.\n</think>\n\nYes.", "Hm < 3.\n", "Yes."},
        {"</think>", "assistant\n", "\n<think>\nHm.</think> Yes </think>", "Hm.", "Yes </think>"},
        {"</think>", "</think>\n\n", " <thin air", "", " <thin air"},
        {"</think>", "<think>", "Cut </thi", "Cut </thi", ""},
        {"<channel|>", "model\n", "<|channel>thought\nHm.<channel|>Yes.", "Hm.", "Yes."},
        {"<|channel|>", "assistant",
         "<|channel|>analysis<|message|>Hm.<|end|>assistant<|channel|>final<|message|> Yes.", "Hm.", " Yes."},
        {"<|channel|>", "assistant", "<|channel|>fin", "", ""},
    };
    for (const Case& test : cases) {
        for (std::size_t size = 1; size <= test.reply.size(); ++size) {
            chat::ReplyParser parser(chat::ReplyFormat::of_template(test.template_source), test.prompt);
            chat::Delta all;
            for (std::size_t at = 0; at < test.reply.size(); at += size)
                all += parser.feed(test.reply.substr(at, size));
            all += parser.finish();
            EXPECT_EQ(all.reasoning, test.reasoning) << test.reply << " in pieces of " << size;
            EXPECT_EQ(all.content, test.content) << test.reply << " in pieces of " << size;
        }
    }
}

TEST(StopFilter, HoldsBackWhatMayBeginAStop) {
    models::StopFilter filter({"END", ""});
    EXPECT_EQ(filter.feed("one EN"), "one ");
    EXPECT_EQ(filter.feed("TER E"), "ENTER ");
    EXPECT_EQ(filter.feed("ND two"), "");
    EXPECT_EQ(filter.met(), "END");
    EXPECT_EQ(filter.finish(), "");
}

TEST(StopFilter, TheEarliestStopWins) {
    models::StopFilter filter({"cd", "bcde"});
    EXPECT_EQ(filter.feed("abcdef"), "a");
    EXPECT_EQ(filter.met(), "bcde");
}

TEST(StopFilter, SendsOnlyWholeCharacters) {
    models::StopFilter filter({});
    EXPECT_EQ(filter.feed("a\xF0\x9F"), "a");
    EXPECT_EQ(filter.feed("\x98"), "");
    EXPECT_EQ(filter.feed("\x80"), "\xF0\x9F\x98\x80");
}

}  // namespace
}  // namespace reprise
