#include "engine/assertions.h"

#include <ggml.h>
#include <spdlog/spdlog.h>

#include "engine/runtime.h"

namespace reprise::engine {
namespace {

int& guards_on_this_thread() {
    thread_local int guards = 0;
    return guards;
}

// ggml aborts when this returns.
void on_failed_assertion(const char* message) {
    if (guards_on_this_thread() > 0) throw Error(fmt::format("the engine gave up at {}", message));
    spdlog::critical("engine: {}", message);
    spdlog::default_logger()->flush();
}

}  // namespace

ThrowingAssertions::ThrowingAssertions() {
    [[maybe_unused]] static const auto kReplaced = ggml_set_abort_callback(on_failed_assertion);
    ++guards_on_this_thread();
}

ThrowingAssertions::~ThrowingAssertions() { --guards_on_this_thread(); }

}  // namespace reprise::engine
