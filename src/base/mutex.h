// Locks that clang's thread-safety analysis can follow, which it cannot with libstdc++'s. scripts/lint runs it.
#pragma once

#include <condition_variable>
#include <mutex>

#ifdef __clang__
#define REPRISE_LOCKING(attribute) __attribute__((attribute))
#else
#define REPRISE_LOCKING(attribute)
#endif

// A field may be used only while the mutex is held.
#define GUARDED_BY(mutex) REPRISE_LOCKING(guarded_by(mutex))
// The caller of a function or lambda must hold the mutex.
#define REQUIRES(mutex) REPRISE_LOCKING(requires_capability(mutex))

namespace reprise {

class REPRISE_LOCKING(capability("mutex")) Mutex {
public:
    void lock() REPRISE_LOCKING(acquire_capability()) { mutex_.lock(); }
    void unlock() REPRISE_LOCKING(release_capability()) { mutex_.unlock(); }

private:
    std::mutex mutex_;
};

// Holds a mutex until the end of the scope.
class REPRISE_LOCKING(scoped_lockable) Lock {
public:
    explicit Lock(Mutex& mutex) REPRISE_LOCKING(acquire_capability(mutex)) : mutex_(mutex) { mutex_.lock(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() REPRISE_LOCKING(release_capability()) { mutex_.unlock(); }

private:
    Mutex& mutex_;
};

// Lets go of a held mutex until the end of the scope.
class REPRISE_LOCKING(scoped_lockable) Unlock {
public:
    explicit Unlock(Mutex& mutex) REPRISE_LOCKING(release_capability(mutex)) : mutex_(mutex) { mutex_.unlock(); }
    Unlock(const Unlock&) = delete;
    Unlock& operator=(const Unlock&) = delete;
    ~Unlock() REPRISE_LOCKING(release_capability()) { mutex_.lock(); }

private:
    Mutex& mutex_;
};

// Its waits take the Mutex itself.
using Condition = std::condition_variable_any;

}  // namespace reprise
