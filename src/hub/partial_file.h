#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's

namespace reprise::hub {

// An incomplete download and its running hash. The file survives a restart. Throws std::system_error.
class PartialFile {
public:
    // Reads what an earlier download has left.
    PartialFile(std::filesystem::path path, const std::stop_token& stop);

    std::uint64_t size() const { return size_; }
    std::string sha256() const;

    void append(std::string_view bytes);
    void clear();
    // Only destruction may follow.
    void move_to(const std::filesystem::path& destination);

private:
    void open(std::ios::openmode mode);
    void check() const;

    std::filesystem::path path_;
    std::ofstream file_;
    std::uint64_t size_ = 0;
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> hash_;
};

// Replaces the file atomically.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace reprise::hub
