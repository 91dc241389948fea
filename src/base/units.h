// Quantities as people read them, mostly to three digits.
#pragma once

#include <cstdint>
#include <string>

namespace reprise {

// Such as "512 bytes", "19.3 MiB" or "64 GiB".
std::string describe_size(std::uint64_t bytes);
// Such as "85 ms", "9.31 s", "1 min 35 s" or "2 h 5 min".
std::string describe_duration(double seconds);
// Such as "21.3 tokens/s".
std::string describe_speed(double tokens_per_second);

}  // namespace reprise
