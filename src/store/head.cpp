#include <fmt/ranges.h>

#include "store/disk.h"

namespace reprise::store {

std::string Head::name() const {
    const Digest digest = digest_of({anchor, std::to_string(from), std::to_string(to), bytes_of(tokens)});
    const std::span shown(reinterpret_cast<const unsigned char*>(digest.data()), 16);
    return fmt::format("{:02x}.{}", fmt::join(shown, ""), kind == Kind::span ? "span" : "checkpoint");
}

std::size_t Head::file_bytes() const { return (tokens.size() * sizeof(Token)) + state_bytes; }

}  // namespace reprise::store
