#include "engine/vision/projector.h"

#include <fmt/format.h>
#include <mtmd.h>
#include <spdlog/spdlog.h>

#include <array>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "engine/assertions.h"
#include "engine/context_handle.h"
#include "engine/identity.h"
#include "engine/log.h"
#include "engine/runtime.h"
#include "engine/vision/orientation.h"
#include "engine/vision/pixels.h"

namespace reprise::engine {

// An image as libmtmd splits it: chunks of text, and tiles whose pixels are scaled for the encoder.
class ImageChunks {
public:
    ImageChunks(const mtmd_context* context, const Pixels& pixels) {
        const Extent& extent = pixels.extent;
        const std::unique_ptr<mtmd_bitmap, void (*)(mtmd_bitmap*)> bitmap(
            mtmd_bitmap_init(extent.width, extent.height, pixels.values.get()), mtmd_bitmap_free);
        const mtmd_input_part part{.text = nullptr, .bitmap = bitmap.get()};
        if (mtmd_tokenize_from_parts(context, owner_.get(), std::array{&part}.data(), 1, false) != 0) {
            throw InvalidInput(
                fmt::format("has {} by {} pixels, which the projector cannot take", extent.width, extent.height));
        }
    }

    std::vector<const mtmd_input_chunk*> all() const {
        std::vector<const mtmd_input_chunk*> chunks(mtmd_input_chunks_size(owner_.get()));
        for (std::size_t i = 0; i < chunks.size(); ++i) chunks[i] = mtmd_input_chunks_get(owner_.get(), i);
        return chunks;
    }

private:
    std::unique_ptr<mtmd_input_chunks, void (*)(mtmd_input_chunks*)> owner_{mtmd_input_chunks_init(),
                                                                            mtmd_input_chunks_free};
};

namespace {

constexpr std::size_t kBytesOfLayouts = std::size_t{8} << 20U;
constexpr std::size_t kBytesOfEncodedTiles = std::size_t{256} << 20U;

bool is_text(const mtmd_input_chunk* chunk) { return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT; }

Digest digest_of_tile(const Digest& image, int tile) { return digest_of({image, std::to_string(tile)}); }

mtmd_context* load(const ProjectorSettings& settings, const Model& model, const ContextSettings& context) {
    ggml_log_callback log = nullptr;
    void* log_data = nullptr;
    llama_log_get(&log, &log_data);
    mtmd_log_set(log, log_data);

    const llama_context_params engine = context_params(context);
    mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = settings.offloads;
    params.print_timings = false;
    params.n_threads = engine.n_threads_batch;
    params.flash_attn_type = engine.flash_attn_type;
    params.image_min_tokens = settings.min_tokens;
    params.image_max_tokens = settings.max_tokens;
    if (!settings.device.empty()) {
        params.device = ggml_backend_dev_by_name(settings.device.c_str());
        if (params.device == nullptr)
            throw InvalidInput(fmt::format("--mmproj-device: there is no device '{}'", settings.device));
    }
    const std::string path = settings.path.string();
    const LogScope scope(LogMode::attempt);
    const ThrowingAssertions guard;
    mtmd_context* loaded = mtmd_init_from_file(path.c_str(), model.handle(), params);
    if (loaded == nullptr) throw Error(fmt::format("--mmproj: cannot load {}", path));
    return loaded;
}

}  // namespace

Projector::Projector(const ProjectorSettings& settings, const Model& model, const ContextSettings& context)
    : identity_(digest_of(
          {Weights::of(settings.path).stamp, fmt::format("{} {}", settings.min_tokens, settings.max_tokens)})),
      context_(on_passing_thread([&] { return load(settings, model, context); }), mtmd_free),
      width_(llama_model_n_embd_inp(model.handle())),
      micro_batch_(micro_batch_of(context)),
      layouts_(kBytesOfLayouts),
      encoded_(kBytesOfEncodedTiles) {
    if (!mtmd_support_vision(context_.get()))
        throw InvalidInput(
            fmt::format("--mmproj: {} is not for images; with -hf, add --no-mmproj", settings.path.string()));
    // The cache measures a window in cells, and the engine in positions.
    if (mtmd_decode_use_mrope(context_.get()) && llama_model_n_swa(model.handle()) > 0)
        throw InvalidInput("--mmproj: images are not supported with both M-RoPE and a sliding window");
}

Image Projector::read(std::string file, const Scope& scope, bool keeps) {
    Digest digest = digest_of({identity_, scope, file});
    // A turned image gets another digest: state on disk under the plain one belongs to the unturned pixels.
    if (orientation_of(file) != Orientation()) digest = digest_of({digest, "upright"});
    const std::string key = keeps ? digest : digest + std::to_string(++unkept_images_);
    const SourceRef source(new Source{.file = std::move(file), .digest = digest, .keeps = keeps, .key = key},
                           [decoded = decoded_](const Source* ended) {
                               const std::unique_ptr<const Source> owner(ended);
                               if (!ended->keeps) decoded->erase(ended->key);
                           });
    auto layout = keeps ? layouts_.find(digest) : nullptr;
    if (!layout) {
        layout = std::make_shared<const Tokens>(lay_out(source));
        if (keeps) layouts_.put(digest, layout, layout->size() * sizeof(Token));
    }
    Image image{.tokens = *layout, .tiles = {}};
    const TokenSpan tokens = image.tokens;
    for (int i = 0, tile = 0; i < count(tokens); i = whole_above(tokens, i + 1)) {
        if (!is_image_token(tokens[i])) continue;
        const bool is_last = std::ranges::none_of(tokens.subspan(whole_above(tokens, i + 1)), is_image_token);
        image.tiles[key_of_first(tokens.subspan(i))] = [this, source, is_last, own = tile++] {
            auto encoded = encode(source, own);
            if (is_last) decoded_->erase(source->key);
            return encoded;
        };
    }
    return image;
}

// Decodes the image on the caller's thread, and returns its tokens.
Tokens Projector::lay_out(const SourceRef& source) {
    const Lock lock(decoding_);
    const auto chunks = std::make_shared<const ImageChunks>(context_.get(), decode_image(source->file));
    Tokens tokens;
    int tile = 0;
    for (const mtmd_input_chunk* chunk : chunks->all()) {
        std::size_t size = mtmd_input_chunk_get_n_tokens(chunk);
        if (is_text(chunk)) {
            const Token* text = mtmd_input_chunk_get_tokens_text(chunk, &size);
            tokens.insert(tokens.end(), text, text + size);
            continue;
        }
        const auto cells = static_cast<int>(size);
        if (cells < kMinTileCells)
            throw InvalidInput(fmt::format("takes fewer than {} tokens; raise --image-min-tokens", kMinTileCells));
        if (cells > micro_batch_ && mtmd_decode_use_non_causal(context_.get(), chunk))
            throw InvalidInput(fmt::format("takes {} tokens that must be read at once; raise -ub and -b", cells));
        std::ranges::copy(
            cells_of_tile(digest_of_tile(source->digest, tile++), cells, mtmd_input_chunk_get_n_pos(chunk)),
            std::back_inserter(tokens));
    }
    decoded_->add({.key = source->key, .chunks = chunks, .tokens = count(tokens), .request = source}, false);
    return tokens;
}

std::shared_ptr<const EncodedTile> Projector::encode(const SourceRef& source, int tile) {
    const Digest digest = digest_of_tile(source->digest, tile);
    if (auto known = encoded_.find(digest)) return known;

    const Stopwatch watch;
    auto chunks = decoded_->find(source->key);
    if (!chunks) {
        // The image did not fit `decoded_`, or was encoded so long ago that both its KV and its encoding are evicted.
        chunks = std::make_shared<const ImageChunks>(context_.get(), decode_image(source->file));
        int tokens = 0;
        for (const auto* chunk : chunks->all()) tokens += static_cast<int>(mtmd_input_chunk_get_n_tokens(chunk));
        decoded_->add({.key = source->key, .chunks = chunks, .tokens = tokens, .request = source}, true);
    }
    std::vector<const mtmd_input_chunk*> tiles = chunks->all();
    std::erase_if(tiles, is_text);
    const mtmd_input_chunk* chunk = tiles.at(tile);
    if (mtmd_encode_chunk(context_.get(), chunk) != 0) throw Error("cannot encode an image");

    const std::size_t cells = mtmd_input_chunk_get_n_tokens(chunk);
    const float* rows = mtmd_get_output_embd(context_.get());
    auto encoded = std::make_shared<EncodedTile>(EncodedTile{
        .rows = {rows, rows + (cells * width_)}, .is_causal = !mtmd_decode_use_non_causal(context_.get(), chunk)});
    for (std::size_t i = 0; i < cells; ++i) {
        EncodedTile::Place& place = encoded->places.emplace_back(EncodedTile::Place{static_cast<int>(i)});
        if (!mtmd_decode_use_mrope(context_.get())) continue;
        const auto [t, x, y, z] = mtmd_image_tokens_get_decoder_pos(mtmd_input_chunk_get_tokens_image(chunk), 0, i);
        place = {static_cast<int>(t), static_cast<int>(y), static_cast<int>(x), static_cast<int>(z)};
    }
    if (source->keeps) encoded_.put(digest, encoded, encoded->rows.size() * sizeof(float));
    ++encoded_tiles_;
    spdlog::info("image {}: tile {} of {} encoded, {} tokens, {:.3f} s", short_name(source->digest).substr(0, 8),
                 tile + 1, tiles.size(), cells, watch.seconds());
    return encoded;
}

}  // namespace reprise::engine
