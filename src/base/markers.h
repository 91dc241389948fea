#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// The spellings of special tokens, to be found in text. Blank ones are left out.
class Markers {
public:
    explicit Markers(std::vector<std::string> spellings);

    // The size of the shortest marker that begins `text`, or zero.
    std::size_t size_at(std::string_view text) const;
    // The offset of the first marker at or after `from`, or else the size of `text`.
    std::size_t find(std::string_view text, std::size_t from = 0) const;
    // Whether a marker straddles the offset `place`.
    bool spans(std::string_view text, std::size_t place) const;

private:
    bool may_begin(char c) const { return is_first_byte_[static_cast<unsigned char>(c)]; }
    std::size_t next_first_byte(std::string_view text, std::size_t from) const;

    std::vector<std::string> sorted_;  // No marker is a prefix of another.
    std::array<bool, 256> is_first_byte_{};
    std::size_t longest_ = 0;
};

}  // namespace reprise
