#include "cli/usage.h"

#include <fmt/format.h>

#include "cli/suggestion.h"
#include "cli/values.h"
#include "hub/local_models.h"

namespace reprise::cli {
namespace {

constexpr std::string_view kUsage =
    R"(reprise serves local language models, and keeps their KV cache through edits and restarts.

Usage: reprise MODEL [OPTION...]
       reprise --models-preset models.ini [OPTION...]
       reprise COMMAND ...

MODEL is a GGUF file, USER/REPO:QUANT or a link on Hugging Face, or a name from `reprise models`.

Commands:
  reprise launch claude|codex|opencode|aider|pi|qwen
                          run a coding agent on a local model
  reprise models          list the models on this machine, LM Studio's and Ollama's too
  reprise doctor [MODEL]  check this machine, and that the cache gives right results on it
  reprise plan MODEL      show what would go on which device, without loading the model
  reprise tune MODEL      find and remember the fastest way to run a model that does not fit
  reprise cache list|verify|prune|clear
                          look after the conversations that are stored on disk
)";

constexpr std::string_view kUsualOptions = R"(
Examples:
  reprise model.gguf                           serve a file; then chat at http://127.0.0.1:8080
  reprise ggml-org/gemma-3-4b-it-GGUF:Q4_K_M   download a model, and serve it
  reprise model.gguf -c 65536 --port 9000      choose the context and the port
  reprise model.gguf --host 0.0.0.0 --api-key KEY
                                               serve other machines too
  reprise --models-dir ~/models                serve a folder; a request names its model
  reprise launch claude                        run Claude Code on a local model
  reprise cache clear model.gguf               remove the stored state of one model

Model:
  -m, --model FILE           a GGUF file, in place of MODEL
  -hf, --hf-repo REPO        a repository on Hugging Face, in place of MODEL
  -mm, --mmproj FILE         the projector, with which the model takes images
  -a, --alias NAMES          the model's names in the API
  --offline                  use only what has been downloaded before
  --models-preset FILE       several models, from an INI file with a section for each
  --models-dir FOLDER        several models, from a folder

Memory and speed (by default, fitted to this machine):
  -c, --ctx-size N           tokens of context, shared by all requests
  -np, --parallel N          requests computed at once
  -ngl, --gpu-layers N       layers on the GPU
  -ncmoe, --n-cpu-moe N      keep the experts of this many layers on the CPU
  -t, --threads N            threads on the CPU
  -ctk TYPE, -ctv TYPE       the types of cached keys and values, such as q8_0 (default: f16)
  -md, --model-draft FILE    a draft model or head, for speculative decoding

Cache:
  -cram, --cache-ram MIB     RAM for saved state (default: a third of what is free)
  --cache-disk MIB           disk for saved state; 0 stores nothing (default: up to 64 GiB)
  --cache-dir FOLDER         where that state is kept

Server:
  --host HOSTS               the addresses to listen on (default: 127.0.0.1)
  --port N                   the port to listen on (default: 8080)
  --api-key KEYS             the keys that clients must present (default: none)
  --sleep-idle-seconds N     unload a model that has been idle for this long

Replies (a request may set its own):
  --temp N, --top-k N, --top-p N, --min-p N
                             sampling
  --reasoning on|off|auto    whether the model reasons before it answers
  --chat-template-file FILE  a Jinja template, in place of the model's

Log and help:
  -v, --verbose              log more, with the engine's own log
  --log-file FILE            also append the log to this file
  --version                  print the versions of reprise and llama.cpp
  --help-all                 print all options, with their variables; llama-server's work here
)";

constexpr std::string_view kHowToStart = R"(reprise serves local language models. To start, name one:

  reprise model.gguf                           a file
  reprise ggml-org/gemma-3-4b-it-GGUF:Q4_K_M   a download from Hugging Face; a pasted link works too
  reprise models                               lists those on this machine, LM Studio's and Ollama's too

Then chat at http://127.0.0.1:8080, or run a coding agent on it:

  reprise launch claude|codex|opencode|aider|pi|qwen

`reprise --help` has more.
)";

std::string meant_command(Text word) {
    if (among(word, {"serve", "server", "run", "start", "pull"})) return "MODEL";
    if (among(word, {"list", "ls"})) return "models";
    if (word == "version") return "--version";
    if (among(word, {"claude", "codex", "opencode", "aider", "pi", "qwen"})) return "launch " + word;
    return closest(word, command_names());
}

}  // namespace

std::string usage() { return std::string(kUsage); }

std::string short_help() { return usage().append(kUsualOptions); }

std::string how_to_start() { return std::string(kHowToStart); }

std::vector<std::string> command_names() { return {"launch", "models", "doctor", "plan", "tune", "cache", "help"}; }

void refuse_unknown_command(const std::string& word) {
    if (word.starts_with('-') || word.find_first_of("/\\.:") != std::string::npos) return;
    const std::string meant = meant_command(word);
    std::error_code ignored;
    if (meant.empty() || std::filesystem::is_regular_file(word, ignored)) return;
    if (hub::LocalModels::survey().find(word) != nullptr) return;
    throw InvalidInput(fmt::format("unknown command '{}': did you mean `reprise {}`?", word, meant));
}

}  // namespace reprise::cli
