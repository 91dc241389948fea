#include "hub/partial_file.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/os.h"
#include "hub/errors.h"

namespace reprise::hub {

PartialFile::PartialFile(std::filesystem::path path, const std::stop_token& stop)
    : path_(std::move(path)), hash_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    if (EVP_DigestInit_ex(hash_.get(), EVP_sha256(), nullptr) != 1) throw Failure("OpenSSL has no SHA-256");
    std::ifstream earlier(path_, std::ios::binary);
    std::string block(1U << 20U, '\0');
    while (earlier.read(block.data(), std::ssize(block)).gcount() > 0) {
        throw_if_stopped(stop);
        EVP_DigestUpdate(hash_.get(), block.data(), earlier.gcount());
        size_ += earlier.gcount();
    }
    open(std::ios::app);
}

std::string PartialFile::sha256() const {
    const decltype(hash_) copy(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    std::array<unsigned char, 32> digest{};
    EVP_MD_CTX_copy_ex(copy.get(), hash_.get());
    EVP_DigestFinal_ex(copy.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

void PartialFile::append(std::string_view bytes) {
    file_ << bytes << std::flush;
    check();
    EVP_DigestUpdate(hash_.get(), bytes.data(), bytes.size());
    size_ += bytes.size();
}

void PartialFile::clear() {
    file_.close();
    open(std::ios::trunc);
    EVP_DigestInit_ex(hash_.get(), EVP_sha256(), nullptr);
    size_ = 0;
}

void PartialFile::move_to(const std::filesystem::path& destination) {
    file_.close();
    check();
    std::filesystem::rename(path_, destination);
}

void PartialFile::open(std::ios::openmode mode) {
    file_.open(path_, std::ios::binary | mode);
    check();
}

void PartialFile::check() const {
    if (file_) return;
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot write " + path_.string());
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
    // Not os::write_private_file(): several users may share these folders.
    PartialFile file(os::temporary_for(path), {});
    file.append(text);
    file.move_to(path);
}

}  // namespace reprise::hub
