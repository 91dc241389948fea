#include "engine/assertions.h"

#include <fmt/format.h>

#include "base/text.h"
#include "engine/log.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

int& guards_on_this_thread() {
    thread_local int guards = 0;
    return guards;
}

}  // namespace

void on_failed_assertion(const char* message) {
    if (guards_on_this_thread() > 0) throw Error(fmt::format("the engine gave up at {}", trim_right(message)));
    log_abort(message);
}

ThrowingAssertions::ThrowingAssertions() { ++guards_on_this_thread(); }

ThrowingAssertions::~ThrowingAssertions() { --guards_on_this_thread(); }

}  // namespace reprise::engine
