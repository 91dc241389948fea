// BLAKE3, for keys that a client must not be able to forge.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

struct RepriseBlake3;

namespace reprise {

using Digest = std::string;

class Hasher {
public:
    Hasher();
    Hasher(const Hasher& other);
    Hasher& operator=(const Hasher& other);
    ~Hasher() = default;

    void add(std::string_view bytes);
    Digest digest() const;

private:
    std::unique_ptr<RepriseBlake3, void (*)(RepriseBlake3*)> state_;
};

// Hashes the parts and their boundaries, so ("ab", "c") differs from ("a", "bc").
Digest digest_of(std::initializer_list<std::string_view> parts);

// The first 16 bytes in hexadecimal, as files and folders are named.
inline constexpr std::size_t kShortNameSize = 32;
std::string short_name(const Digest& digest);

}  // namespace reprise
