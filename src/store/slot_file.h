// The file of a saved slot: records, each checked with all before it. docs/disk-format.md lists the bytes.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>

#include "base/digest.h"
#include "store/buffer_pool.h"

namespace reprise::store {

// The file appears whole or not at all, and only for this user. Throws std::runtime_error.
class SlotFileWriter {
public:
    explicit SlotFileWriter(std::filesystem::path path);
    SlotFileWriter(const SlotFileWriter&) = delete;
    SlotFileWriter& operator=(const SlotFileWriter&) = delete;
    ~SlotFileWriter();

    void add(std::span<const std::byte> record);
    // Returns the file's size.
    std::size_t finish();

private:
    std::filesystem::path path_;
    std::filesystem::path temporary_;
    std::ofstream file_;
    Hasher hasher_;
};

// Throws InvalidInput, which says what is wrong with the file.
class SlotFileReader {
public:
    explicit SlotFileReader(const std::filesystem::path& path);

    std::shared_ptr<Buffer> next();
    std::size_t size() const { return size_; }

private:
    void read(void* out, std::size_t bytes);

    std::ifstream file_;
    std::size_t size_ = 0;
    Hasher hasher_;
};

}  // namespace reprise::store
