// The coding agents, and how each is pointed at a server for one run. docs/clients.md#coding-agents has their sizes.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::cli::launch {

struct Model {
    std::string name;
    int context = 0;
    bool sees_images = false;
};

struct Target {
    std::string url;  // Without /v1.
    Model model;
    std::filesystem::path folder;        // For the set-up's files.
    std::vector<std::string> arguments;  // The user's, for the agent.
};

// It never holds the server's key, so its files can stay on disk and all of it can be shown.
struct SetUp {
    std::vector<std::string> arguments;
    std::map<std::string, std::string> variables;  // An empty value removes one.
    std::string key_variable = "REPRISE_KEY";      // The agent reads the key from this one.
    std::map<std::filesystem::path, std::string> files;
};

struct Agent {
    std::string_view name;  // It is also the program's.
    std::string_view title;
    std::string_view install_command;
    int least_context = 0;  // With less, its first request does not fit, or it compacts at every message.
    SetUp (*set_up)(const Target&) = nullptr;
};

std::span<const Agent> agents();

// The agent's own set-up, and what all agents need. Throws InvalidInput.
SetUp set_up_for(const Agent& agent, const Target& target);

}  // namespace reprise::cli::launch
