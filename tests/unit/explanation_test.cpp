#include "explain/explanation.h"

#include <gtest/gtest.h>

namespace reprise::explain {
namespace {

TEST(Explanation, WastingAllOfAPromptCostsExactlyItsTime) {
    for (int tokens = kSlack + 1; tokens < 2000; ++tokens) {
        const Account account{.known = tokens, .computed = tokens, .wasted = tokens, .seconds = 0.105440835};
        const Explanation explanation = explanation_of({}, account, Tokens(tokens), {}, {}).value_or(Explanation{});
        ASSERT_EQ(explanation.seconds, account.seconds) << tokens << " tokens";
    }
}

}  // namespace
}  // namespace reprise::explain
