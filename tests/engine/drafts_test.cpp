// Drafts, right or wrong, change no logits; and after any restore a drafter's logits are an uninterrupted run's.
#include "drafts.h"

#include "../unit/cache_folder.h"
#include "exactness.h"
#include "speculation/drafters/head_drafter.h"
#include "speculation/drafters/model_drafter.h"
#include "store/disk_store.h"

namespace reprise::testing {
namespace {

enum class Source : std::uint8_t { none, head, model };

struct Findings {
    Outcome outcome;
    double draft_error = 0;
    int drafts = 0;
    int from_disk = 0;
};

class Drafts : public Exactness {
protected:
    // One start for each source, all with the same disk.
    void play_starts(unsigned seed, std::span<const Source> sources, Findings& findings,
                     std::optional<Operation> failing = std::nullopt) const {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const TemporaryFolder folder;
        // A draft model leaves prompts with images alone.
        const bool has_images = seed == 0 && sources.size() == 3 && sources[0] != Source::model;
        Clients clients(seed, 512, has_images ? album_for(seed) : nullptr);
        std::vector<Prompter::Draft> drafts;
        for (unsigned start = 0; start < sources.size(); ++start) {
            store::DiskStore disk(store::Layout(folder.path), "a model", std::size_t{1} << 30U);
            const int first = count(clients.made);
            drafts = play_start(seed + start, sources[start], disk, clients, failing);
            for (int i = first; i < count(clients.made); ++i)
                findings.from_disk += std::max(0, clients.made[i]->report.reused - clients.known_since(first, i));
            judge_drafts(sources[start], drafts, findings);
        }
        judge(clients, SIZE_MAX, findings.outcome);
    }

    Findings play_seeds(Source source) const {
        Findings findings;
        for (int seed = 0; seed < (test_seeds() + 1) / 2; ++seed)
            play_starts(3 * seed, std::array{source, source, source}, findings);
        const Outcome& outcome = findings.outcome;
        EXPECT_LE(outcome.error, tolerance());
        EXPECT_EQ(outcome.failed, 0);
        // The run must have been through what it claims to test.
        EXPECT_GT(outcome.accepted, 100);
        EXPECT_GT(outcome.drafted - outcome.accepted, 100);
        EXPECT_GT(outcome.swapped_out, 0);
        EXPECT_GT(findings.from_disk, 100);
        std::cout << "largest error " << outcome.error << ", of " << findings.drafts << " drafts "
                  << findings.draft_error << "; accepted " << outcome.accepted << " of " << outcome.drafted << '\n';
        return findings;
    }

private:
    std::vector<Prompter::Draft> play_start(unsigned seed, Source source, store::Disk& disk, Clients& clients,
                                            std::optional<Operation> failing) const {
        engine::ContextSettings own = context_settings(seed);
        own.head = source == Source::head;
        own.verify_size = 24;
        own.rollback = std::array{3, 1, 0, 3, 2}.at(seed % 5);
        if (seed == 1 || seed == 4) own.stages = {{.size = 256}, {.size = 512}};
        engine::Context context(model(), own);
        scheduler::Settings settings = scheduler_settings(seed, context.shape());

        std::optional<engine::Context> draft_context;
        std::unique_ptr<speculation::Drafter> real;
        if (source == Source::head) real = std::make_unique<speculation::HeadDrafter>(context);
        if (source == Source::model) {
            own = context_settings(seed);
            own.backups = true;
            real = std::make_unique<speculation::ModelDrafter>(draft_context.emplace(model(), own), settings.cache,
                                                               model().vocabulary().size());
        }
        Prompter prompter(real.get(), clients, model().vocabulary().size());
        settings.drafters = {&prompter};
        settings.speculation.copier = speculation::Speller::of(model().vocabulary());
        if (seed % 3 != 1) settings.speculation.length = 2 + (seed % 4);
        settings.cache.disk = &disk;
        settings.cache.pinned_costs.split = 0.03;
        settings.cache.pinned_costs.read = 1e-10;

        scheduler::Scheduler scheduler(context, settings);
        std::optional<Failures> failures;
        if (failing) failures.emplace(*failing, *failing == Operation::compute ? 197 : 7);
        serve(scheduler, clients, count(clients.made) + (kRequests / 3));
        if (context.limit() == 512) {
            scheduler.submit(clients.crowding_request());
            scheduler.submit(clients.crowding_request());
        }
        while (scheduler.has_work()) step_and_check(scheduler);
        scheduler.flush();
        return std::move(prompter.drafts);
    }

    // A reply's drafts follow each other, so the reference mostly goes on from the last one.
    void judge_drafts(Source source, std::vector<Prompter::Draft>& drafts, Findings& findings) const {
        engine::ContextSettings settings = context_settings(1);
        settings.sequences = 1;
        settings.batch = settings.size;
        settings.head = source == Source::head;
        settings.backups = true;
        engine::Context cold(model(), settings);
        const auto known = [](const Prompter::Draft& d) {
            return TokenSpan(d.tokens).first(count(d.tokens) - d.guessed - 1);
        };
        std::ranges::stable_sort(drafts, std::ranges::lexicographical_compare, known);
        TokenSpan read;
        for (const Prompter::Draft& draft : drafts) {
            if (common_prefix(read, known(draft)) < count(read)) cold.clear(0);
            read = known(draft);
            if (cold.length(0) < count(read))
                cold.decode(
                    std::array{engine::Feed{.tokens = read.subspan(cold.length(0)), .tiles = &album_for(0)->tiles}});
            const std::vector<float> expected = logits_after(cold, TokenSpan(draft.tokens).subspan(read.size()));
            findings.draft_error = std::max(findings.draft_error, largest_gap(expected, draft.logits));
            ++findings.drafts;
        }
    }

    static std::vector<float> logits_after(engine::Context& cold, TokenSpan tokens) {
        std::span<const float> row;
        if (engine::DraftHead* head = cold.head()) {
            for (const Token token : tokens) row = head->draft(std::array{Proposal{.token = token}}).front();
            head->drop_drafts();
        } else {
            cold.begin_trial(0);
            cold.decode(std::array{engine::Feed{.tokens = tokens, .wants_logits = true}});
            row = cold.logits(0);
            cold.undo_trial(0);
        }
        return {row.begin(), row.end()};
    }
};

TEST_P(Drafts, ChangeNoLogits) { play_seeds(Source::none); }

class DraftModel : public Drafts {};

TEST_P(DraftModel, DraftsAsAnUninterruptedRun) {
    const Findings findings = play_seeds(Source::model);
    EXPECT_LE(findings.draft_error, tolerance());
    EXPECT_GT(findings.drafts, 200);
}

class DraftHead : public Drafts {};

TEST_P(DraftHead, DraftsAsAnUninterruptedRun) {
    const Findings findings = play_seeds(Source::head);
    EXPECT_LE(findings.draft_error, tolerance());
    EXPECT_GT(findings.drafts, 200);
}

class HeadWithKv : public Drafts {};

// It also shows that the test above can fail.
TEST_P(HeadWithKv, StateStoredWithoutItIsReusedAndSpoilsOnlyDrafts) {
    Findings findings;
    play_starts(0, std::array{Source::none, Source::head}, findings);
    EXPECT_GT(findings.from_disk, 100);
    EXPECT_LE(findings.outcome.error, tolerance());
    EXPECT_GT(findings.draft_error, kSurelyWrong);
}

TEST_P(HeadWithKv, StateStoredWithItIsReusedWithout) {
    Findings findings;
    play_starts(0, std::array{Source::head, Source::none}, findings);
    EXPECT_GT(findings.from_disk, 100);
    EXPECT_LE(findings.outcome.error, tolerance());
}

class DraftRecovery : public Drafts {
protected:
    void TearDown() override { EXPECT_NE(warnings(), std::vector<std::string>()); }
};

TEST_P(DraftRecovery, FailuresLeaveNoWrongState) {
    Findings findings;
    for (const Operation operation : {Operation::compute, Operation::save, Operation::load})
        play_starts(0, std::array{GetParam() == "jamba" ? Source::model : Source::head}, findings, operation);
    EXPECT_LE(findings.outcome.error, tolerance());
    EXPECT_LE(findings.draft_error, tolerance());
    EXPECT_GT(findings.outcome.accepted, 0);
}

// The models in `more` share their code with the usual ones, so only a run with more seeds than usual takes them.
std::vector<std::string> with_more_seeds(std::vector<std::string> usual, const std::vector<std::string>& more) {
    if (test_seeds() > kUsualSeeds) usual.insert(usual.end(), more.begin(), more.end());
    return usual;
}

INSTANTIATE_TEST_SUITE_P(Families, Drafts,
                         ::testing::Values("qwen35", "qwen3next", "gemma4", "gpt-oss", "jamba", "qwen3"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, DraftModel, ::testing::Values("jamba", "gemma4", "qwen3"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, DraftHead,
                         ::testing::ValuesIn(with_more_seeds({"qwen35", "qwen35moe", "gemma4+assistant",
                                                              "qwen35+dflash2"},
                                                             {"qwen35+mtp", "qwen3+dflash", "gemma4+dspark"})),
                         family_name);
INSTANTIATE_TEST_SUITE_P(Families, HeadWithKv,
                         ::testing::ValuesIn(with_more_seeds({"qwen35", "qwen35moe"}, {"gemma4+dspark"})), family_name);
INSTANTIATE_TEST_SUITE_P(Families, DraftRecovery,
                         ::testing::ValuesIn(with_more_seeds({"qwen35", "jamba"},
                                                             {"gemma4+assistant", "gemma4+dspark"})),
                         family_name);

}  // namespace
}  // namespace reprise::testing
