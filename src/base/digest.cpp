#include "base/digest.h"

#include <blake3.h>
#include <fmt/ranges.h>

#include <array>
#include <span>

namespace reprise {

struct Hasher::State : blake3_hasher {};

Hasher::Hasher() : state_(std::make_unique<State>()) { blake3_hasher_init(state_.get()); }

Hasher::Hasher(const Hasher& other) : state_(std::make_unique<State>(*other.state_)) {}

Hasher& Hasher::operator=(const Hasher& other) {
    if (this != &other) *state_ = *other.state_;
    return *this;
}

Hasher::~Hasher() = default;

void Hasher::add(std::string_view bytes) { blake3_hasher_update(state_.get(), bytes.data(), bytes.size()); }

Digest Hasher::digest() const {
    std::array<std::uint8_t, BLAKE3_OUT_LEN> bytes{};
    blake3_hasher_finalize(state_.get(), bytes.data(), bytes.size());
    return {bytes.begin(), bytes.end()};
}

Digest digest_of(std::initializer_list<std::string_view> parts) {
    Hasher hasher;
    for (const std::string_view part : parts) {
        hasher.add(std::to_string(part.size()) + ":");
        hasher.add(part);
    }
    return hasher.digest();
}

std::string short_name(const Digest& digest) {
    const std::span bytes(reinterpret_cast<const unsigned char*>(digest.data()), kShortNameSize / 2);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace reprise
