// Stands in for the bytes of state, so that gigabytes of buffers are never touched.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "types/token.h"

namespace reprise::simulation {

// Names all tokens up to a position. That of no tokens is zero.
using Fingerprint = std::uint64_t;

inline Fingerprint followed_by(Fingerprint before, Token token) {
    const Fingerprint mixed = (before + static_cast<std::uint32_t>(token) + 1) * 0x9e3779b97f4a7c15U;
    return mixed ^ (mixed >> 29U);
}

// What a buffer would hold: state for the positions [from, to).
struct Stamp {
    bool is_checkpoint = false;
    int from = 0;
    std::size_t bytes = 0;
    std::vector<Fingerprint> prefixes;  // Of the first `from` tokens, and so on to the first `to`.

    bool operator==(const Stamp&) const = default;
};

class Contents {
public:
    void put(std::span<const std::byte> buffer, Stamp stamp) { stamps_[buffer.data()] = std::move(stamp); }
    const Stamp& of(std::span<const std::byte> buffer) const { return stamps_.at(buffer.data()); }

private:
    std::unordered_map<const std::byte*, Stamp> stamps_;
};

// The fakes throw where the real thing would fail, or go on with a wrong state.
inline void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
}

}  // namespace reprise::simulation
