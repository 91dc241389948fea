#include "cli/launch/agents.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/url.h"
#include "chat/json.h"

namespace reprise::cli::launch {
namespace {

// An agent keeps this much of a small context free for a reply.
constexpr int kShortReply = 8192;
constexpr int kLongReply = 32'000;

int reply_limit(const Model& model) { return model.context < 4 * kLongReply ? kShortReply : kLongReply; }

Json input_kinds(const Model& model) { return model.sees_images ? Json{"text", "image"} : Json::array({"text"}); }

// The file is named after its text, so launches that run at once do not disturb each other. Returns its path.
std::string add_file(SetUp& set_up, const Target& target, std::string_view ending, const std::string& text) {
    const std::filesystem::path path = target.folder / short_name(digest_of({text})).substr(0, 12).append(ending);
    set_up.files[path] = text;
    return path.string();
}

// Settings that the user has put where the set-up goes still apply, unless `own` has the same key.
Json laid_over(const std::string& text, const std::string& origin, const Json& own) {
    if (trim(text).empty()) return own;
    Json settings = Json::parse(text, nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
    if (!settings.is_object()) throw InvalidInput(fmt::format("{} does not hold a JSON object", origin));
    settings.merge_patch(own);
    return settings;
}

SetUp for_claude(const Target& target) {
    SetUp set_up{.key_variable = "ANTHROPIC_AUTH_TOKEN"};
    // A variable in the user's settings files overrides the environment, but not this file.
    Json settings;
    settings["env"]["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = std::to_string(target.model.context);
    set_up.arguments = {"--settings", add_file(set_up, target, "-claude.json", settings.dump(2) + '\n')};
    set_up.variables = {{"ANTHROPIC_BASE_URL", target.url},
                        {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(target.model.context)},
                        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
                        // Without this, it would rewrite the model "opus" in the user's settings as "opus[1m]".
                        {"CLAUDE_CODE_DISABLE_1M_CONTEXT", "1"},
                        // Without this, an address or a key in the user's settings files would win.
                        {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1"}};
    for (const char* role : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                             "ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"})
        set_up.variables[role] = target.model.name;
    for (const char* other :
         {"ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_OAUTH_TOKEN",
          "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_BEDROCK",
          "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_GATEWAY", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX"})
        set_up.variables[other] = "";
    if (reply_limit(target.model) == kShortReply && os::environment("CLAUDE_CODE_MAX_OUTPUT_TOKENS").empty())
        set_up.variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = std::to_string(kShortReply);
    return set_up;
}

SetUp for_codex(const Target& target) {
    SetUp set_up;
    // A value that is not TOML counts as a string. A model's name might be read as a number, so it is quoted.
    for (const std::string& setting : std::initializer_list<std::string>{
             "model_provider=reprise", "model_providers.reprise.name=reprise",
             fmt::format("model_providers.reprise.base_url={}/v1", target.url),
             "model_providers.reprise.env_key=REPRISE_KEY", "model_providers.reprise.wire_api=responses",
             "model=" + to_text(target.model.name), fmt::format("model_context_window={}", target.model.context)})
        set_up.arguments.insert(set_up.arguments.end(), {"-c", setting});
    return set_up;
}

SetUp for_opencode(const Target& target) {
    const std::string model = "reprise/" + target.model.name;
    Json own = {{"model", model}, {"small_model", model}, {"enabled_providers", Json::array({"reprise"})}};
    for (const char* agent : {"build", "plan"}) own["agent"][agent]["model"] = model;
    Json& provider = own["provider"]["reprise"];
    provider["npm"] = "@ai-sdk/openai-compatible";
    provider["options"] = {{"baseURL", target.url + "/v1"}, {"apiKey", "{env:REPRISE_KEY}"}};
    provider["models"][target.model.name] = {
        {"limit", {{"context", target.model.context}, {"output", reply_limit(target.model)}}},
        {"modalities", {{"input", input_kinds(target.model)}, {"output", Json::array({"text"})}}}};
    constexpr const char* kVariable = "OPENCODE_CONFIG_CONTENT";
    return {.variables = {{kVariable, to_text(laid_over(os::environment(kVariable), kVariable, own))}}};
}

SetUp for_aider(const Target& target) {
    const std::string model = "openai/" + target.model.name;
    SetUp set_up;
    // Aider's .env files override the environment, and the one on its command line is read last. A variable that begins
    // with AIDER_ overrides its config files.
    const std::string variables = fmt::format(
        "AIDER_OPENAI_API_KEY=${{REPRISE_KEY}}\nAIDER_OPENAI_API_BASE={0}/v1\nOPENAI_BASE_URL={0}/v1\n", target.url);
    const Json metadata = {{model,
                            {{"max_input_tokens", target.model.context},
                             {"litellm_provider", "openai"},
                             {"mode", "chat"},
                             {"supports_vision", target.model.sees_images}}}};
    set_up.arguments = {"--env-file", add_file(set_up, target, "-aider.env", variables), "--model-metadata-file",
                        add_file(set_up, target, "-aider.json", metadata.dump(2, ' ', /*ensure_ascii=*/true) + '\n')};
    for (const char* role : {"--model", "--weak-model", "--editor-model"})
        set_up.arguments.insert(set_up.arguments.end(), {role, model});
    const auto is_env_file = [](const std::string& word) { return word.starts_with("--env"); };
    if (std::ranges::any_of(target.arguments, is_env_file))
        throw InvalidInput("Aider takes only one --env-file, and that one has the server's address: use .env instead");
    return set_up;
}

SetUp for_pi(const Target& target) {
    const Json model = {{"id", target.model.name},
                        {"name", target.model.name},
                        {"reasoning", false},
                        {"input", input_kinds(target.model)},
                        {"cost", {{"input", 0}, {"output", 0}, {"cacheRead", 0}, {"cacheWrite", 0}}},
                        {"contextWindow", target.model.context},
                        {"maxTokens", 16'384}};
    const Json provider = {{"baseUrl", target.url + "/v1"},
                           {"apiKey", "$REPRISE_KEY"},
                           {"api", "openai-completions"},
                           {"models", Json::array({model})}};
    const std::string extension =
        fmt::format("export default (pi) => pi.registerProvider(\"reprise\", {});\n", provider.dump(2));
    SetUp set_up;
    set_up.arguments = {"--extension", add_file(set_up, target, "-pi.js", extension), "--model",
                        "reprise/" + target.model.name};
    return set_up;
}

std::filesystem::path qwen_system_settings() {
    std::string chosen = os::environment("QWEN_CODE_SYSTEM_SETTINGS_PATH");
    if (!chosen.empty()) return chosen;
    if (os::this_system() == os::System::windows) return R"(C:\ProgramData\qwen-code\settings.json)";
    return os::this_system() == os::System::macos ? "/Library/Application Support/QwenCode/settings.json"
                                                  : "/etc/qwen-code/settings.json";
}

// Only the system's settings override the user's, so Qwen Code is shown a copy of them with the set-up added.
SetUp for_qwen(const Target& target) {
    const Json model = {
        {"id", target.model.name},
        {"baseUrl", target.url + "/v1"},
        {"envKey", "REPRISE_KEY"},
        {"generationConfig",
         {{"contextWindowSize", target.model.context}, {"modalities", {{"image", target.model.sees_images}}}}}};
    Json own = {{"fastModel", target.model.name}};
    own["security"]["auth"]["selectedType"] = "openai";
    own["model"] = {{"name", target.model.name}, {"baseUrl", target.url + "/v1"}};
    own["modelProviders"]["openai"] = Json::array({model});
    const std::filesystem::path system = qwen_system_settings();
    const std::string settings = laid_over(read_text_file(system), system.string(), own).dump(2) + '\n';

    SetUp set_up;
    set_up.variables["QWEN_CODE_SYSTEM_SETTINGS_PATH"] = add_file(set_up, target, "-qwen.json", settings);
    set_up.variables["OPENAI_MODEL"] = target.model.name;
    if (os::environment("QWEN_CODE_SYSTEM_DEFAULTS_PATH").empty())
        set_up.variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] = (system.parent_path() / "system-defaults.json").string();
    return set_up;
}

// The server was found without a proxy, and one could not reach this machine's loopback address.
void bypass_proxies(const std::string& url, SetUp& set_up) {
    const auto is_set = [](const char* name) { return !os::environment(name).empty(); };
    if (std::ranges::none_of(
            std::array{"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}, is_set))
        return;
    const std::string authority = split_url(url).authority;
    const std::string host = authority.starts_with('[') ? authority.substr(1, authority.find(']') - 1)
                                                        : authority.substr(0, authority.find(':'));
    const std::string hosts = os::environment(is_set("no_proxy") ? "no_proxy" : "NO_PROXY");
    if (hosts == "*") return;
    set_up.variables["no_proxy"] = set_up.variables["NO_PROXY"] = hosts.empty() ? host : hosts + ',' + host;
}

}  // namespace

std::span<const Agent> agents() {
    static constexpr std::array kAgents = {
        Agent{"claude", "Claude Code", "npm install -g @anthropic-ai/claude-code", 35'200, for_claude},
        Agent{"codex", "Codex", "npm install -g @openai/codex", 13'000, for_codex},
        Agent{"opencode", "OpenCode", "npm install -g opencode-ai", 16'300, for_opencode},
        Agent{"aider", "Aider", "pipx install aider-chat", 900, for_aider},
        Agent{"pi", "pi", "npm install -g @earendil-works/pi-coding-agent", 38'000, for_pi},
        Agent{"qwen", "Qwen Code", "npm install -g @qwen-code/qwen-code", 54'300, for_qwen},
    };
    return kAgents;
}

SetUp set_up_for(const Agent& agent, const Target& target) {
    SetUp set_up = agent.set_up(target);
    set_up.arguments.insert(set_up.arguments.end(), target.arguments.begin(), target.arguments.end());
    bypass_proxies(target.url, set_up);
    return set_up;
}

}  // namespace reprise::cli::launch
