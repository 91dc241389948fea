#include "store/slot_file.h"

#include "base/errors.h"
#include "base/os.h"

namespace reprise::store {
namespace {

constexpr std::string_view kSlotMagic = "reprise slot 1\n";
constexpr const char* kDamaged = "names a damaged file";

std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

SlotFileWriter::SlotFileWriter(std::filesystem::path path)
    : path_(std::move(path)), temporary_(os::temporary_for(path_)) {
    os::write_private_file(temporary_, {});
    file_.open(temporary_, std::ios::binary);
    file_ << kSlotMagic;
}

SlotFileWriter::~SlotFileWriter() {
    file_.close();
    std::error_code gone_if_finished;
    std::filesystem::remove(temporary_, gone_if_finished);
}

void SlotFileWriter::add(std::span<const std::byte> record) {
    const std::uint64_t size = record.size();
    hasher_.add(as_text(record));
    file_ << as_text(std::as_bytes(std::span(&size, 1))) << as_text(record) << hasher_.digest();
}

std::size_t SlotFileWriter::finish() {
    file_.close();
    if (!file_) throw std::runtime_error("the slot's file cannot be written; is the disk full?");
    std::filesystem::rename(temporary_, path_);
    return std::filesystem::file_size(path_);
}

SlotFileReader::SlotFileReader(const std::filesystem::path& path) {
    if (std::filesystem::is_regular_file(path)) file_.open(path, std::ios::binary);
    if (!file_.is_open()) throw InvalidInput("names no file that can be read");
    size_ = std::filesystem::file_size(path);
    std::string magic(kSlotMagic.size(), '\0');
    if (!file_.read(magic.data(), std::ssize(magic)) || magic != kSlotMagic)
        throw InvalidInput("names a file that reprise did not save; llama-server's cannot be read");
}

void SlotFileReader::read(void* out, std::size_t bytes) {
    if (!file_.read(static_cast<char*>(out), static_cast<std::streamsize>(bytes))) throw InvalidInput(kDamaged);
}

std::shared_ptr<Buffer> SlotFileReader::next() {
    std::uint64_t size = 0;
    read(&size, sizeof size);
    if (size > size_) throw InvalidInput(kDamaged);
    auto record = std::make_shared<Buffer>(size);
    read(record->bytes().data(), size);
    hasher_.add(as_text(record->bytes()));
    const Digest expected = hasher_.digest();
    Digest stored(expected.size(), '\0');
    read(stored.data(), stored.size());
    if (stored != expected) throw InvalidInput(kDamaged);
    return record;
}

}  // namespace reprise::store
