// The bytes of one file, which docs/disk-format.md lists. A file's folder is its owner, and its header gives its name.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>

#include "store/disk.h"

namespace reprise::store {

inline constexpr std::size_t kFixedBytes = 152;

inline constexpr std::string_view kBlockExtension = ".span";
inline constexpr std::string_view kCheckpointExtension = ".checkpoint";
// A stored value is framed like state, with its key as the prefix hash. The extension tells the two apart.
inline constexpr std::string_view kValueExtension = ".value";
std::string value_name(const Digest& key);

// The file is not what was written under its name. The message says how.
class Damaged : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// These throw Damaged. Any other exception, as for a file that is gone or of another version, means leave it alone.
FileHeader read_header(const std::filesystem::path& path);
std::shared_ptr<Buffer> read_state(const std::filesystem::path& path);
// Checks every byte, the reserved section's too.
void verify(const std::filesystem::path& path);

// Throws std::system_error.
void write_frame(const std::filesystem::path& path, const FileHeader& header, std::span<const std::byte> state,
                 std::span<const std::byte> reserved = {});

}  // namespace reprise::store
