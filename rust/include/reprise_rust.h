// The C interface of the Rust library: Jinja as transformers runs it, a JSON reader, BLAKE3 and base64. Text is UTF-8,
// passed with its length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

extern "C" {

struct RepriseJinja;

// Receives a result or an error message. The text is valid only during the call.
using RepriseSink = void (*)(void* target, const char* text, std::size_t size);

// The sink for a target that is a std::string.
inline void reprise_assign_to_string(void* target, const char* text, std::size_t size) {
    static_cast<std::string*>(target)->assign(text, size);
}

// Returns null, and sends the reason to the sink, if the source does not compile.
RepriseJinja* reprise_jinja_compile(const char* source, std::size_t size, RepriseSink sink, void* target);

// Sends the rendered text to the sink, or returns false and sends the reason. Threads may share a template.
// `variables` is a map in MessagePack, which unlike JSON takes a long text as it is.
bool reprise_jinja_render(const RepriseJinja* jinja, const std::uint8_t* variables, std::size_t size, RepriseSink sink,
                          void* target);

void reprise_jinja_free(RepriseJinja* jinja);

enum class RepriseJsonKind : std::uint8_t { null, boolean, natural, integer, real, string, array, object };

// Receives the values of a document, each container after its contents, and each key as a string before its value.
// `value` points to a bool, a 64-bit number or a string's bytes. `size` counts those bytes, or a container's members.
using RepriseJsonSink = void (*)(void* target, RepriseJsonKind kind, const void* value, std::size_t size);

// Returns false, and sends the reason as a last string, if the text is not JSON.
bool reprise_json_read(const char* text, std::size_t size, RepriseJsonSink sink, void* target);

struct RepriseBlake3;

// Returns a copy of `original`, or a new hasher if that is null.
RepriseBlake3* reprise_blake3_new(const RepriseBlake3* original);
void reprise_blake3_add(RepriseBlake3* hasher, const char* bytes, std::size_t size);
// Writes 32 bytes.
void reprise_blake3_digest(const RepriseBlake3* hasher, char* digest);
void reprise_blake3_free(RepriseBlake3* hasher);

void reprise_base64_encode(const char* bytes, std::size_t size, RepriseSink sink, void* target);
// Takes either alphabet without its padding, and skips blanks. Returns false if the text is not base64.
bool reprise_base64_decode(const char* text, std::size_t size, RepriseSink sink, void* target);
}
