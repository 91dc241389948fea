// The C interface of the Rust library: Jinja as transformers runs it. Text is UTF-8, passed with its length.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct RepriseJinja;

// Receives a result or an error message. The text is valid only during the call.
using RepriseSink = void (*)(void* target, const char* text, std::size_t size);

// Returns null, and sends the reason to the sink, if the source does not compile.
RepriseJinja* reprise_jinja_compile(const char* source, std::size_t size, RepriseSink sink, void* target);

// Sends the rendered text to the sink, or returns false and sends the reason. Threads may share a template.
// `variables` is a map in MessagePack, which unlike JSON takes a long text as it is.
bool reprise_jinja_render(const RepriseJinja* jinja, const std::uint8_t* variables, std::size_t size, RepriseSink sink,
                          void* target);

void reprise_jinja_free(RepriseJinja* jinja);
}
