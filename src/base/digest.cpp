#include "base/digest.h"

#include <fmt/ranges.h>
#include <reprise_rust.h>

#include <span>

namespace reprise {

Hasher::Hasher() : state_(reprise_blake3_new(nullptr), reprise_blake3_free) {}

Hasher::Hasher(const Hasher& other) : state_(reprise_blake3_new(other.state_.get()), reprise_blake3_free) {}

Hasher& Hasher::operator=(const Hasher& other) {
    if (this != &other) state_.reset(reprise_blake3_new(other.state_.get()));
    return *this;
}

void Hasher::add(std::string_view bytes) { reprise_blake3_add(state_.get(), bytes.data(), bytes.size()); }

Digest Hasher::digest() const {
    Digest bytes(32, '\0');
    reprise_blake3_digest(state_.get(), bytes.data());
    return bytes;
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
