// The GGUF models that are on this machine, whichever program has downloaded them. Their folders are only read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::hub {

inline constexpr std::string_view kOllamaSource = "Ollama";

struct LocalModel {
    std::string name;  // No other model has it, in any letter case.
    std::string_view source;
    std::filesystem::path weights;    // The first part, if there are several.
    std::filesystem::path projector;  // Or empty.
    std::vector<std::filesystem::path> adapters;
    std::uint64_t bytes = 0;  // Of all these files.
    // If it lies in the folder that -hf uses, these are the values of -hf and -hff for it.
    std::string repository;
    std::string hub_file;
};

class LocalModels {
public:
    // Looks in the folders of Hugging Face, llama.cpp, LM Studio and Ollama, in this order.
    static LocalModels survey();

    const std::vector<LocalModel>& all() const { return models_; }
    std::vector<std::string> names() const;
    // Each says which file or folder was left out, and why.
    const std::vector<std::string>& problems() const { return problems_; }

    // Letter case does not count, and Ollama's tag ":latest" may be left out. Null if there is none.
    const LocalModel* find(const std::string& name) const;

    // The model gets the first of `names` that is free, or else its path. One that lacks a file becomes a problem.
    void add(LocalModel model, const std::vector<std::string>& names);
    void add_problem(const std::filesystem::path& path, std::string_view cause);
    // The entries of a folder that are not hidden, sorted. One that exists but cannot be read becomes a problem.
    std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

private:
    const LocalModel* named(const std::string& name) const;

    std::vector<LocalModel> models_;
    std::vector<std::string> problems_;
};

}  // namespace reprise::hub
