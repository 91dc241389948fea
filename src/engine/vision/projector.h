#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/lru.h"
#include "base/mutex.h"
#include "engine/model.h"
#include "engine/vision/decoded_images.h"
#include "engine/vision/settings.h"
#include "types/media.h"
#include "types/scope.h"

struct mtmd_context;

namespace reprise::engine {

// Turns image files into parts of a prompt. Thread-safe, but only the engine thread may call the tiles' encoders.
class Projector {
public:
    // The model must outlive it, and it must outlive its images. Throws with one line that names the file.
    Projector(const ProjectorSettings& settings, const Model& model, const ContextSettings& context);

    // Decodes the file unless it is known, but encodes nothing yet. Throws InvalidInput, which says what is wrong but
    // not in which field. Without `keeps`, nothing of the image outlives its request.
    Image read(std::string file, const Scope& scope, bool keeps);

    std::uint64_t encoded_tiles() const { return encoded_tiles_; }

private:
    struct Source {
        std::string file;
        Digest digest;  // Covers the file, the projector and the scope.
        bool keeps = true;
        std::string key;  // In `decoded_`: the digest, made unique if the image is not to be kept.
    };
    using SourceRef = std::shared_ptr<const Source>;

    Tokens lay_out(const SourceRef& source);
    std::shared_ptr<const EncodedTile> encode(const SourceRef& source, int tile);

    Digest identity_;
    std::unique_ptr<mtmd_context, void (*)(mtmd_context*)> context_;
    int width_;
    int micro_batch_;
    Mutex decoding_;  // Decoded images are large, so requests decode one at a time.
    std::shared_ptr<DecodedImages> decoded_ = std::make_shared<DecodedImages>();
    std::atomic<std::uint64_t> unkept_images_ = 0;
    // Each image's tokens, so that the images that every turn repeats are not decoded again.
    Lru<Tokens> layouts_;
    // Encoder outputs, so that an edit before an image costs a prefill but no encoding.
    Lru<EncodedTile> encoded_;
    std::atomic<std::uint64_t> encoded_tiles_ = 0;
};

}  // namespace reprise::engine
