// The disk tier as the KV manager sees it: named files of state, written and read in the background.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/buffer_pool.h"
#include "types/scope.h"
#include "types/token.h"

namespace reprise::store {

enum class Kind : std::uint8_t { block, checkpoint };

// What a file says about the state in it, which covers the positions [from, to).
struct FileHeader {
    Kind kind = Kind::block;
    Scope scope;
    Digest prefix_hash;  // It covers the scope, and the tokens before a block's `from` or a checkpoint's `to`.
    int from = 0;
    int to = 0;
    Tokens tokens;  // A block has its tokens here. KV beyond the last of them is never used.
    double reuse_probability = 0;
    bool lasting = false;
    bool in_conversation = false;
    std::size_t state_bytes = 0;

    // The name is equal for headers of the same state, whichever server computed it.
    std::string name() const;
    std::size_t file_bytes() const;
};

struct Listed {
    std::string name;
    std::shared_ptr<const FileHeader> header;
    double last_used = 0;  // In seconds, from any origin.
};

struct Loaded {
    std::shared_ptr<Buffer> state;  // Null if the file is gone, or was damaged and has been removed.
    double seconds = 0;             // What reading and checking it took.
};

// One model's files. One thread calls it; only the await calls wait for the disk, and none throws. Changes apply in
// the order of the calls.
class Disk {
public:
    virtual ~Disk() = default;

    // Returns the sum of FileHeader::file_bytes() that the caller may keep. It can change at any time.
    virtual std::size_t budget() const = 0;
    // Lists every file, as if queued writes and removals were done. Unless `even_unchanged` is set, it returns
    // nothing until files have come or gone that the caller did not write or remove.
    virtual std::optional<std::vector<Listed>> changed_listing(bool even_unchanged) = 0;

    // This is false for a while after a write has failed.
    virtual bool takes_writes() const = 0;
    // `state` must stay valid until the result, whether it was written, is ready.
    virtual std::future<bool> write(FileHeader header, std::span<const std::byte> state) = 0;
    // The state is checked against the file's name and checksums. A read does not wait for writes of other files.
    virtual std::future<Loaded> read(const std::string& name) = 0;
    virtual void remove(const std::string& name) = 0;
    // Marks files as used now, each a little later than the one before.
    virtual void touch(std::vector<std::string> names) = 0;

    // Returns seconds on a steady clock.
    virtual double now() const = 0;
    // Waits for a result, at most for `timeout`, and returns whether it is ready. All waiting goes through these, so
    // that a simulated disk can keep its own time.
    virtual bool await_write(const std::future<bool>& written, std::optional<std::chrono::milliseconds> timeout) {
        if (!timeout) written.wait();
        return !timeout || written.wait_for(*timeout) == std::future_status::ready;
    }
    virtual bool await_read(const std::future<Loaded>& read, std::chrono::milliseconds timeout) {
        return read.wait_for(timeout) == std::future_status::ready;
    }
};

}  // namespace reprise::store
