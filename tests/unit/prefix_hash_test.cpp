#include <gtest/gtest.h>

#include <random>

#include "kv/prefix_hash.h"

namespace reprise::kv {
namespace {

TEST(PrefixHasher, GivesTheAnchorsThatHashingFromTheRootWould) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat  //
                             // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
    const auto up_to = [&](int most) { return std::uniform_int_distribution(0, most)(random); };
    PrefixHasher hasher;
    Tokens tokens;
    for (int round = 0; round < 300; ++round) {
        const Scope scope = up_to(9) == 0 ? "other" : "";
        if (up_to(2) == 0) tokens.resize(up_to(count(tokens)));
        for (int more = up_to(5000); more > 0; --more) tokens.push_back(up_to(2));
        const Path path = Path{scope, tokens}.first(up_to(1) == 0 ? count(tokens) : up_to(count(tokens)));

        hasher.begin(scope);
        for (TokenSpan rest = path.tokens; !rest.empty();) {
            const int size = std::min(count(rest), up_to(3000));
            hasher.follow(rest.first(size));
            rest = rest.subspan(size);
        }
        ASSERT_TRUE(std::ranges::equal(hasher.path().tokens, path.tokens));
        for (const int position : {up_to(count(path.tokens)), count(path.tokens), 0})
            ASSERT_EQ(hasher.hash_at(position), PrefixHash(path.first(position)).digest());
    }
}

}  // namespace
}  // namespace reprise::kv
