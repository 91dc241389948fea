#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <utility>

namespace reprise::kv {

// Stands for one manager's state that has yet to reach the disk. The process can then say what a forced exit loses,
// whatever the engine threads are busy with.
class Unwritten {
public:
    Unwritten() { ++managers; }
    Unwritten(const Unwritten&) = delete;
    Unwritten& operator=(const Unwritten&) = delete;
    ~Unwritten() {
        set_bytes(0);
        --managers;
    }

    void set_bytes(std::size_t bytes) { total += bytes - std::exchange(bytes_, bytes); }

    // Any thread may call this. It returns nothing if all is written, and zero until a flush has counted the bytes.
    static std::optional<std::size_t> in_process() { return managers > 0 ? std::optional(total.load()) : std::nullopt; }

private:
    static inline std::atomic<int> managers = 0;
    static inline std::atomic<std::size_t> total = 0;
    std::size_t bytes_ = 0;
};

}  // namespace reprise::kv
