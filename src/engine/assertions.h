// The engine ends the process when one of its assertions fails. While a model is set up, it throws instead.
#pragma once

namespace reprise::engine {

// For ggml's abort callback. It throws or logs the message, and ggml aborts if it returns.
void on_failed_assertion(const char* message);

// While one exists, an assertion that fails on its thread throws Error. What the engine was building is then unusable.
//
// Do not use it while serving: after a failed assertion on a GPU, only a new process can use the device again.
class ThrowingAssertions {
public:
    ThrowingAssertions();
    ThrowingAssertions(const ThrowingAssertions&) = delete;
    ThrowingAssertions& operator=(const ThrowingAssertions&) = delete;
    ~ThrowingAssertions();
};

}  // namespace reprise::engine
