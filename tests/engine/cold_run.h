// The reference for all exactness tests: the logits of a request that runs alone, on an empty context.
//
// Most of those tests' time goes here, and their builds and variants make the same requests. So if REPRISE_COLD_RUNS
// names a folder, they share the results through it.
#pragma once

#include <filesystem>
#include <fstream>

#include "../environment.h"
#include "base/digest.h"
#include "base/os.h"
#include "clients.h"
#include "engine/context.h"

namespace reprise::testing {

class ColdRun {
public:
    // `arithmetic` tells apart the runs of one model file whose logits may differ by more than the tolerance.
    ColdRun(const engine::Model& model, const engine::ContextSettings& settings, const Tiles& tiles,
            std::string_view arithmetic)
        : context_(model, settings), tiles_(tiles), vocabulary_(model.vocabulary().size()) {
        const std::filesystem::path& path = model.settings().path;
        const std::string time = std::to_string(os::status_of(path).value_or(os::FileStatus()).modified_ns);
        identity_ = digest_of({path.string(), time, settings.key_type, arithmetic});
    }

    // Returns as many rows of logits as the request has received, one after the other.
    std::vector<float> logits_of(const Recorder& request) {
        const std::size_t rows = request.logits.size();
        const std::string folder = environment("REPRISE_COLD_RUNS", "");
        const TokenSpan fed = TokenSpan(request.reply).first(rows);
        const auto file =
            std::filesystem::path(folder) / short_name(digest_of({identity_, bytes_of(request.prompt), bytes_of(fed)}));
        std::vector<float> logits(rows * vocabulary_);
        const auto size = static_cast<std::streamsize>(std::span(logits).size_bytes());
        if (!folder.empty() && std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(logits.data()), size))
            return logits;

        context_.clear(0);
        for (std::size_t row = 0; row < rows; ++row) {
            const TokenSpan tokens = row == 0 ? TokenSpan(request.prompt) : fed.subspan(row - 1, 1);
            context_.decode(std::array{engine::Feed{.tokens = tokens, .wants_logits = true, .tiles = &tiles_}});
            std::ranges::copy(context_.logits(0), std::span(logits).subspan(row * vocabulary_).begin());
        }
        if (!folder.empty()) {
            std::filesystem::create_directories(folder);
            os::write_private_file(file, std::array{std::as_bytes(std::span(logits))});
        }
        return logits;
    }

private:
    engine::Context context_;
    const Tiles& tiles_;
    std::size_t vocabulary_;
    Digest identity_;
};

}  // namespace reprise::testing
