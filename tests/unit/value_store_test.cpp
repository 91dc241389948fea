#include <gtest/gtest.h>

#include "cache_folder.h"
#include "chat/recall.h"
#include "store/file_value_store.h"

namespace reprise::store {
namespace {

constexpr std::size_t kRoomy = std::size_t{1} << 20U;

TEST(FileValueStore, OnlyItsOwnSectionSeesAValue) {
    const TemporaryFolder folder;
    FileValueStore(folder.path, kRoomy, "one").put("key", "value");
    EXPECT_EQ(FileValueStore(folder.path, kRoomy, "one").get("key"), "value");
    EXPECT_EQ(FileValueStore(folder.path, kRoomy, "two").get("key"), std::nullopt);
}

TEST(FileValueStore, TheLeastRecentlyUsedValueMakesWay) {
    const TemporaryFolder folder;
    const auto open = [&] { return FileValueStore(folder.path, 10'000, ""); };  // Two blocks and a bit.
    open().put("read", "1");
    open().put("unread", "2");
    for (const File& file : files_in(folder.path))
        last_write_time(file.path, last_write_time(file.path) - std::chrono::hours(1));
    open().get("read");
    open().put("new", "3");
    open().put("too large", std::string(10'000, 'x'));

    FileValueStore values = open();
    EXPECT_EQ(values.get("read"), "1");
    EXPECT_EQ(values.get("new"), "3");
    EXPECT_EQ(files_in(folder.path).size(), 2);
}

TEST(FileValueStore, ARecalledReplyComesBackAsItWasGenerated) {
    const TemporaryFolder folder;
    const chat::Message question{.role = "user", .content = "Hello"};
    for (const std::optional<std::string>& reasoning : {std::optional<std::string>(), {""}, {"not UTF-8: \xff"}}) {
        {
            FileValueStore values(folder.path, kRoomy, "");
            chat::Recall recall(kRoomy, &values);
            chat::Conversation asked{.messages = {question}};
            recall.remember(
                recall.restore(asked).next,
                {.role = "assistant", .reasoning = reasoning, .tool_calls = {{"id", "f", R"({"b":1,"a":2})"}}},
                {.prompt_bytes = 7, .prompt = digest_of({"prompt"}), .tokens = {5, 200'000}});
        }
        FileValueStore values(folder.path, kRoomy, "");
        chat::Conversation returned{
            .messages = {question, {.role = "assistant", .tool_calls = {{"other", "f", R"({"a":2,"b":1})"}}}}};
        const chat::Recall::Memories replies = chat::Recall(kRoomy, &values).restore(returned).replies;
        ASSERT_EQ(replies.size(), 1);
        EXPECT_EQ(returned.messages[1].reasoning, reasoning);
        EXPECT_EQ(returned.messages[1].tool_calls[0].arguments, R"({"b":1,"a":2})");
        const chat::Spelling& spelling = replies[0]->spelling;
        EXPECT_EQ(spelling.prompt_bytes, 7);
        EXPECT_EQ(spelling.prompt, digest_of({"prompt"}));
        EXPECT_EQ(spelling.tokens, Tokens({5, 200'000}));
    }
}

}  // namespace
}  // namespace reprise::store
