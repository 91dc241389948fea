#include "store/frame.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <utility>

#include "base/os.h"

namespace reprise::store {
namespace {

using Bytes = std::span<const std::byte>;
using Checksum = std::array<std::uint64_t, 2>;
using Owner = std::array<char, kShortNameSize>;

constexpr std::array<char, 8> kMagic = {'r', 'e', 'p', 'r', 'i', 's', 'e', '\0'};
constexpr std::uint32_t kVersion = 1;
constexpr std::uint8_t kValueKind = 2;  // After those of Kind.
constexpr unsigned kLasting = 1;
constexpr unsigned kInConversation = 2;

struct Section {
    std::uint64_t bytes = 0;
    Checksum checksum{};
};

// The label (scope, prefix hash and tokens) follows it, and then the sections.
struct Fixed {
    std::array<char, 8> magic = kMagic;
    std::uint32_t version = kVersion;
    std::uint8_t kind = 0;
    std::uint8_t flags = 0;
    std::uint8_t scope_bytes = 0;
    std::uint8_t anchor_bytes = 0;
    Owner owner{};
    std::int32_t from = 0;
    std::int32_t to = 0;
    std::uint64_t tokens = 0;
    double reuse_probability = 0;
    Checksum label{};
    Section state;
    Section reserved;
    Checksum own{};
};
static_assert(sizeof(Fixed) == kFixedBytes && std::endian::native == std::endian::little);

Checksum checksum_of(Bytes bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.low64, hash.high64};
}

Checksum checksum_of(const Fixed& fixed) {
    return checksum_of(std::as_bytes(std::span(&fixed, 1)).first(offsetof(Fixed, own)));
}

Owner owner_of(const std::filesystem::path& path) {
    Owner owner{};
    path.parent_path().filename().string().copy(owner.data(), owner.size());
    return owner;
}

void require(bool pins, const char* otherwise) {
    if (!pins) throw Damaged(otherwise);
}

// Reads a file from front to back. Nothing is returned, or used as a size, before its checksum has matched.
class Reader {
public:
    explicit Reader(const std::filesystem::path& path) {
        if (std::filesystem::is_regular_file(path)) file_.open(path, std::ios::binary | std::ios::ate);
        if (!file_.is_open()) throw std::runtime_error("it cannot be opened");
        const auto size = static_cast<std::uint64_t>(file_.tellg());
        file_.seekg(0);
        read_fixed();
        check_length(size);
        read_label();
        const std::string name = fixed_.kind == kValueKind ? value_name(head_.prefix_hash) : head_.name();
        require(name == path.filename() && fixed_.owner == owner_of(path), "it belongs under another name");
    }

    const FileHeader& header() const { return head_; }
    std::shared_ptr<Buffer> state() { return read_section(fixed_.state); }
    void check_reserved() { read_section(fixed_.reserved); }

private:
    void read(std::span<std::byte> out) {
        require(file_.read(reinterpret_cast<char*>(out.data()), std::ssize(out)).good(), "it ends early");
    }

    void read_fixed() {
        file_.read(reinterpret_cast<char*>(&fixed_), sizeof fixed_);
        const std::uint32_t version = std::exchange(fixed_.version, kVersion);
        const bool matches = file_.good() && checksum_of(fixed_) == fixed_.own;
        // If it matches as this version, only the number was damaged.
        if (!matches && fixed_.magic == kMagic && version != kVersion) throw std::runtime_error("unknown version");
        require(matches && version == kVersion && fixed_.kind <= kValueKind, "its head is damaged");
    }

    std::uint64_t label_bytes() const {
        return (fixed_.tokens * sizeof(Token)) + fixed_.scope_bytes + fixed_.anchor_bytes;
    }

    void check_length(std::uint64_t size) const {
        const bool cannot_overflow = std::max({fixed_.tokens, fixed_.state.bytes, fixed_.reserved.bytes}) <= size;
        require(cannot_overflow && kFixedBytes + label_bytes() + fixed_.state.bytes + fixed_.reserved.bytes == size,
                "its length is wrong");
    }

    void read_label() {
        std::string label(label_bytes(), '\0');
        read(std::as_writable_bytes(std::span(label)));
        require(checksum_of(std::as_bytes(std::span(label))) == fixed_.label, "its tokens are damaged");
        head_ = {.kind = fixed_.kind == 0 ? Kind::block : Kind::checkpoint,
                 .scope = label.substr(0, fixed_.scope_bytes),
                 .prefix_hash = label.substr(fixed_.scope_bytes, fixed_.anchor_bytes),
                 .from = fixed_.from,
                 .to = fixed_.to,
                 .tokens = Tokens(fixed_.tokens),
                 .reuse_probability = fixed_.reuse_probability,
                 .lasting = (fixed_.flags & kLasting) != 0,
                 .in_conversation = (fixed_.flags & kInConversation) != 0,
                 .state_bytes = fixed_.state.bytes};
        std::copy(label.begin() + fixed_.scope_bytes + fixed_.anchor_bytes, label.end(),
                  reinterpret_cast<char*>(head_.tokens.data()));
    }

    std::shared_ptr<Buffer> read_section(const Section& section) {
        auto buffer = std::make_shared<Buffer>(section.bytes);
        read(buffer->bytes());
        require(checksum_of(buffer->bytes()) == section.checksum, "its content is damaged");
        return buffer;
    }

    std::ifstream file_;
    Fixed fixed_;
    FileHeader head_;
};

}  // namespace

std::string value_name(const Digest& key) { return short_name(digest_of({key})).append(kValueExtension); }

FileHeader read_header(const std::filesystem::path& path) { return Reader(path).header(); }

std::shared_ptr<Buffer> read_state(const std::filesystem::path& path) { return Reader(path).state(); }

void verify(const std::filesystem::path& path) {
    Reader reader(path);
    reader.state();
    reader.check_reserved();
}

void write_frame(const std::filesystem::path& path, const FileHeader& header, Bytes state, Bytes reserved) {
    const std::string label_text = (header.scope + header.prefix_hash).append(bytes_of(header.tokens));
    const Bytes label = std::as_bytes(std::span(label_text));
    Fixed fixed{.kind = path.extension() == kValueExtension ? kValueKind : static_cast<std::uint8_t>(header.kind),
                .flags = static_cast<std::uint8_t>((header.lasting ? kLasting : 0) |
                                                   (header.in_conversation ? kInConversation : 0)),
                .scope_bytes = static_cast<std::uint8_t>(header.scope.size()),
                .anchor_bytes = static_cast<std::uint8_t>(header.prefix_hash.size()),
                .owner = owner_of(path),
                .from = header.from,
                .to = header.to,
                .tokens = header.tokens.size(),
                .reuse_probability = header.reuse_probability,
                .label = checksum_of(label),
                .state = {state.size(), checksum_of(state)},
                .reserved = {reserved.size(), checksum_of(reserved)}};
    fixed.own = checksum_of(fixed);
    os::write_private_file(path, std::array<Bytes, 4>{std::as_bytes(std::span(&fixed, 1)), label, state, reserved});
}

}  // namespace reprise::store
