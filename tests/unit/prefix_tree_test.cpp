#include "cache/prefix_tree.h"

#include <gtest/gtest.h>

#include <random>

#include "cache/invariants.h"
#include "cache/writeback.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace reprise::cache {
namespace {

const Scope kAnyone;
constexpr Costs kCosts{.token = 0.001};
const StateShape kPlain{.block = {0, 10}};
const StateShape kHybrid{.recurrent = true, .block = {0, 10}, .checkpoint = {1000, 0}};
const StateShape kWindowed{.window = 100, .block = {0, 10}, .checkpoint = {0, 50}};

Tokens run_of(int first, int size, Tokens before = {}) {
    for (int i = 0; i < size; ++i) before.push_back(first + i);
    return before;
}

// Plays a request from its resume point to its end, and lets its sequence go.
void compute(PrefixTree& tree, const Tokens& tokens, const std::vector<int>& checkpoints, bool in_conversation = true) {
    const int resume = tree.match({kAnyone, tokens}, kCosts).resume;
    const Node* tip = tree.enter({kAnyone, TokenSpan(tokens).first(resume)}, CheckpointHints(), in_conversation);
    tip = tree.extend(tip, TokenSpan(tokens).subspan(resume), in_conversation);
    for (const int position : checkpoints) tree.add_checkpoint(tip, {.position = position});
    tree.leave(tip, true);
}

TEST(PrefixTree, AHybridResumesOnlyAtACheckpoint) {
    PrefixTree tree(kHybrid, 64);
    compute(tree, run_of(0, 100), {30, 60});
    const Match match = tree.match({kAnyone, run_of(500, 9, run_of(0, 50))}, kCosts);
    EXPECT_EQ(match.known, 50);
    EXPECT_EQ(match.resume, 30);
}

TEST(PrefixTree, PlainAttentionResumesAnywhereButAtTheEnd) {
    PrefixTree tree(kPlain, 64);
    compute(tree, run_of(0, 100), {});
    EXPECT_EQ(tree.match({kAnyone, run_of(500, 9, run_of(0, 50))}, kCosts).resume, 50);
    EXPECT_EQ(tree.match({kAnyone, run_of(0, 50)}, kCosts).resume, 49);
}

TEST(PrefixTree, AnotherScopeNoticesNothing) {
    PrefixTree tree(kPlain, 64);
    compute(tree, run_of(0, 100), {});
    const Match match = tree.match({"other", run_of(0, 100)}, kCosts);
    EXPECT_EQ(match.known, 0);
    EXPECT_EQ(match.resume, 0);
}

TEST(PrefixTree, ASharedPrefixIsStoredOnce) {
    PrefixTree tree(kHybrid, 64);
    for (int user = 1; user <= 16; ++user) compute(tree, run_of(1000 * user, 10, run_of(0, 500)), {500});
    EXPECT_EQ(tree.booked_bytes(Tier::ram), kHybrid.block.of(500 + (16 * 10)) + 1000);
}

TEST(PrefixTree, NearCheckpointsShareTheirWindowRows) {
    PrefixTree tree(kWindowed, 64);
    compute(tree, run_of(0, 300), {200, 210, 230});
    EXPECT_EQ(tree.booked_bytes(Tier::ram), kWindowed.block.of(300) + kWindowed.checkpoint.of(99 + 30));
}

TEST(Eviction, ThinsCheckpointsBeforeItDropsTheEnd) {
    PrefixTree tree(kHybrid, 64);
    const Tokens tokens = run_of(0, 1001);
    compute(tree, tokens, {100, 200, 300, 400, 500, 600, 700, 800, 900, 1000});
    tree.evict_down_to(kHybrid.block.of(1001) + 5000, Tier::ram, kCosts);
    EXPECT_EQ(tree.match({kAnyone, tokens}, kCosts).resume, 1000);
    EXPECT_GE(tree.match({kAnyone, run_of(0, 700)}, kCosts).resume, 400);
}

TEST(Eviction, OneOffRequestsDoNotPushOutAConversation) {
    for (const StateShape& shape : {kPlain, kHybrid}) {
        PrefixTree tree(shape, 64);
        const Tokens conversation = run_of(0, 1001);
        compute(tree, conversation, shape.recurrent ? std::vector{1000} : std::vector<int>());
        for (int title = 1; title <= 50; ++title) {
            compute(tree, run_of(2000 * title, 100), shape.recurrent ? std::vector{99} : std::vector<int>(), false);
            tree.evict_down_to(14000, Tier::ram, kCosts);
        }
        EXPECT_EQ(tree.match({kAnyone, conversation}, kCosts).resume, 1000);
    }
}

TEST(Eviction, APathIsStillKnownWhenItsStateIsGone) {
    PrefixTree tree(kHybrid, 64);
    compute(tree, run_of(0, 100), {90});
    tree.evict_down_to(0, Tier::ram, kCosts);
    const Match match = tree.match({kAnyone, run_of(0, 120)}, kCosts);
    EXPECT_EQ(tree.booked_bytes(Tier::ram), 0);
    EXPECT_EQ(match.known, 100);
    EXPECT_EQ(match.resume, 0);
    EXPECT_TRUE(match.evicted);
}

TEST(Eviction, ALargeTierCostsAsLittleForEachVictimAndStillEvictsTheOldest) {
    static std::size_t appraisals;
    const auto appraisals_a_request = [](int kept) {
        PrefixTree tree(kHybrid, 64, [](const Candidate& candidate) { return ++appraisals, candidate.worth; });
        const auto prompt = [](int number) { return run_of(100 * number, 11); };
        for (int number = 0; number < 2 * kept; ++number) {
            if (number == kept) appraisals = 0;
            compute(tree, prompt(number), {10});
            tree.evict_down_to(kept * (kHybrid.block.of(11) + 1000), Tier::ram, kCosts);
        }
        EXPECT_EQ(tree.match({kAnyone, prompt(kept * 11 / 10)}, kCosts).resume, 10);
        EXPECT_EQ(tree.match({kAnyone, prompt(kept * 9 / 10)}, kCosts).resume, 0);
        return appraisals / kept;
    };
    EXPECT_LE(appraisals_a_request(4000), appraisals_a_request(400));
}

TEST(Writeback, TheConversationsThatWereUsedLastAreWrittenFirstAndTitlesAfterThem) {
    PrefixTree tree(kPlain, 64);
    for (const int first : {1000, 2000, 3000}) compute(tree, run_of(first, 10), {}, first != 3000);
    for (const Node* node : tree.nodes_in(Tier::ram)) node->ram.block->content = std::make_shared<int>();
    WritebackPolicy policy(tree, 0);
    policy.lift_limits();
    Tokens order;
    while (const auto next = policy.next(kCosts)) {
        order.push_back(next->node->tokens[0]);
        tree.add_block_copy(next->node, tree.accounting().book_file(std::to_string(order.back()), 0, 10, 1));
    }
    EXPECT_EQ(order, Tokens({2000, 1000, 3000}));
}

TEST(Invariants, ABrokenOneIsNamed) {
    PrefixTree tree(kHybrid, 64);
    compute(tree, run_of(0, 100), {90});
    check_invariants(tree, {});
    tree.radix_tree().nodes().front()->ram.block.reset();
    EXPECT_THROW(check_invariants(tree, {}), std::logic_error);
}

#ifdef __GLIBC__
TEST(Eviction, PathsWithoutStateTakeTheMemoryThatTheyAreGiven) {
    constexpr double kBytesPerMiB = 1U << 20U;
    const auto heap = [] { return static_cast<double>(mallinfo2().uordblks) / kBytesPerMiB; };
    const double before = heap();
    RadixTree radix_tree;
    for (int path = 0; path < 40000; ++path) radix_tree.insert(radix_tree.root(kAnyone), run_of(path, 1 + (path % 50)));
    radix_tree.forget(std::size_t{8} << 20U);
    EXPECT_NEAR(heap() - before, 8, 0.5);
}
#endif

// The model of the tree is a list of prompts. Each blob holds the tokens that it was computed from.
class RandomUse {
public:
    RandomUse(const StateShape& shape, unsigned seed) : shape_(shape), tree_(shape, 16), random_(seed) {}

    void request() {
        Tokens tokens = seen_.empty() ? Tokens() : seen_[below(count(seen_))];
        tokens.resize(below(3) == 0 ? below(count(tokens) + 1) : tokens.size());
        for (int more = 1 + below(80); more > 0; --more) tokens.push_back(below(3));

        const Match match = tree_.match({kAnyone, tokens}, kCosts);
        int known = 0;
        for (const Tokens& other : seen_) known = std::max(known, common_prefix(other, tokens));
        ASSERT_EQ(match.known, known);
        const TokenSpan prefix = TokenSpan(tokens).first(match.resume);
        check_plan(prefix);

        Live& live =
            live_.emplace_back(Live{.tokens = tokens, .tip = tree_.enter({kAnyone, prefix}, CheckpointHints(), true)});
        for (int at = match.resume; at < count(tokens);) {
            const int size = std::min(1 + below(30), count(tokens) - at);
            live.tip = tree_.extend(live.tip, TokenSpan(tokens).subspan(at, size), true);
            at += size;
            if (shape_.needs_checkpoints() && below(2) == 0)
                fill({tree_.add_checkpoint(live.tip, {.position = at})}, tokens);
            check();
        }
        const auto rows = tree_.first_unsaved(live.tip, true);
        if (below(3) == 0 && rows.first < rows.second) fill({tree_.add_block(live.tip, rows)}, tokens);
        seen_.push_back(tokens);
        use_the_disk();
        while (count(live_) > below(4)) end_one();
        ASSERT_LE(tree_.booked_bytes(Tier::ram), kBudget);
        check();

        std::vector<Node*> with_kv = tree_.radix_tree().nodes();
        std::erase_if(with_kv, [](const Node* node) { return !node->has_kv(); });
        ASSERT_EQ(tree_.radix_tree().nodes_with_kv(), with_kv);
    }

    int resumed = 0;
    int from_disk = 0;

private:
    static constexpr std::size_t kBudget = 30000;

    struct Live {
        Tokens tokens;
        const Node* tip;
    };

    void check() const {
        std::vector<const Node*> tips;
        std::ranges::transform(live_, std::back_inserter(tips), &Live::tip);
        check_invariants(tree_, tips);
    }

    int below(int limit) { return static_cast<int>(random_() % limit); }

    void fill(const std::vector<std::weak_ptr<Blob>>& blobs, const Tokens& tokens) {
        tree_.evict_down_to(kBudget, Tier::ram, kCosts);
        for (const auto& blob : blobs) {
            if (const BlobRef kept = blob.lock()) kept->content = std::make_shared<Tokens>(tokens);
        }
    }

    // Writes some of the state in RAM, evicts from the disk, and now and then loses a file.
    void use_the_disk() {
        for (const Node* node : tree_.radix_tree().nodes_with_kv()) {
            if (below(2) == 0 || !node->has_parent_on_disk()) continue;
            if (node->ram.block && !node->disk.block) {
                const Node* last = node;
                while (const Node* child = child_in_block(last)) last = child;
                tree_.add_block_copy(last, file_of(node->ram.block));
            } else if (node->disk.block && node->ram.checkpoint && !node->disk.checkpoint) {
                Checkpoint files = *node->ram.checkpoint;
                for (BlobRef& part : files.parts) part = file_of(part);
                tree_.add_checkpoint_copy(node, files);
            }
        }
        check();
        tree_.evict_down_to(2 * kBudget, Tier::disk, kCosts);
        ASSERT_LE(tree_.booked_bytes(Tier::disk), 2 * kBudget);
        check();
        if (below(10) == 0) tree_.evict_down_to(kBudget / 20, Tier::ram, kCosts);
        const std::string lost = std::to_string(below(files_ + 1));
        tree_.evict_files([&](const std::string& name) { return name == lost; });
        check();
    }

    static const Node* child_in_block(const Node* node) {
        const auto is_in_block = [&](const auto& child) { return child.second->ram.block == node->ram.block; };
        const auto found = std::ranges::find_if(node->children, is_in_block);
        return found == node->children.end() ? nullptr : found->second;
    }

    BlobRef file_of(const BlobRef& source) {
        BlobRef file = tree_.accounting().book_file(std::to_string(++files_), source->from, source->to, source->bytes);
        file->content = source->content;
        return file;
    }

    void end_one() {
        const auto live = live_.begin() + below(count(live_));
        if (below(20) == 0) {
            tree_.abandon(live->tip);
        } else {
            fill(tree_.leave(live->tip, true), live->tokens);
        }
        live_.erase(live);
        check();
    }

    void check_plan(TokenSpan prefix) {
        int live = 0;
        for (const Live& other : live_) live = std::max(live, common_prefix(other.tokens, prefix));
        const RestorePlan plan = tree_.plan({kAnyone, prefix}, live);
        ASSERT_LE(plan.lent, live);
        int end = plan.lent;
        for (const auto& [block, to] : plan.blocks) check_part(block, end, to, prefix);
        ASSERT_EQ(end, count(prefix));
        from_disk += std::ranges::any_of(plan.blobs(), &Blob::on_disk) ? 1 : 0;
        resumed += plan.blocks.empty() ? 0 : 1;
        if (!shape_.needs_checkpoints() || prefix.empty()) return;
        end = plan.checkpoint.at(0)->from;
        ASSERT_LE(end, shape_.window_start(count(prefix)));
        for (const BlobRef& part : plan.checkpoint) check_part(part, end, part->to, prefix);
        ASSERT_EQ(end, count(prefix));
    }

    static void check_part(const BlobRef& blob, int& end, int to, TokenSpan prefix) {
        ASSERT_TRUE(blob && blob->content);
        ASSERT_EQ(blob->from, end);
        ASSERT_LE(to, blob->to);
        ASSERT_GE(common_prefix(*static_cast<const Tokens*>(blob->content.get()), prefix), to);
        end = to;
    }

    StateShape shape_;
    PrefixTree tree_;
    std::mt19937 random_;
    std::vector<Tokens> seen_;
    std::vector<Live> live_;
    int files_ = 0;
};

TEST(PrefixTree, EveryPlanIsWholeAndFromTheSameTokens) {
    for (const StateShape& shape : {kPlain, kHybrid, kWindowed}) {
        int resumed = 0;
        int from_disk = 0;
        for (unsigned seed = 0; seed < 20; ++seed) {
            SCOPED_TRACE(seed);
            RandomUse use(shape, seed);
            for (int i = 0; i < 80 && !HasFailure(); ++i) use.request();
            resumed += use.resumed;
            from_disk += use.from_disk;
        }
        EXPECT_GT(resumed, 100);
        EXPECT_GT(from_disk, 10);
    }
}

}  // namespace
}  // namespace reprise::cache
